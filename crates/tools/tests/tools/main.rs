mod clarify;
mod desk;
mod files;
mod todo;
