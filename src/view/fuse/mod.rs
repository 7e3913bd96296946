//! Serves the filesystem over FUSE.

mod adapter;
mod connections;
mod pace;
mod reply;
mod server;

pub use server::Server;
