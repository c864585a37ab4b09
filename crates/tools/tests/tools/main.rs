mod clarify;
mod commands;
mod desk;
mod files;
mod todo;
mod web;
