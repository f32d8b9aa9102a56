//! `ListTasks`: reading an agent's pages, merging those of several replicas, and filtering them.

mod cursor;
mod filtered;
mod own;
mod page;

pub use self::{
    cursor::{Cursor, DEFAULT_PAGE_SIZE, ListedIds, Page},
    filtered::FilteredPage,
    own::{MAX_PAGE_SIZE, own_list_request, summarize_task},
    page::{ListRequest, read_page},
};
