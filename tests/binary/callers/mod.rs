//! Who may call, and what each caller can see.

mod every_operation;
mod keys;
mod private_tasks;
mod rules;
mod tokens;
mod topology;
