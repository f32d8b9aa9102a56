//! `ListTasks` over several replicas: reading each one's page, and merging those into one.

mod cursor;
mod own;
mod page;

pub use self::{
    cursor::{Cursor, Page, have_common_task},
    own::{own_list_request, summarize_task},
    page::{ListRequest, read_page},
};
