//! `ListTasks` over several replicas: reading each one's page, and merging those into one.

mod cursor;
mod page;

pub use self::{
    cursor::{Cursor, Page, have_common_task},
    page::{ListRequest, read_page},
};
