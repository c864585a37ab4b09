//! A lock on a file that ends with its owner.

use std::fs::{File, TryLockError};

/// To close the file is not enough: a process that another thread is starting shares it until its `exec`, and
/// whoever tried the lock meanwhile would take it for held.
pub struct Held(pub File);

impl Held {
    pub fn take(file: File) -> Result<Self, TryLockError> {
        file.try_lock().map(|()| Self(file))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        drop(self.0.unlock());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_ends_though_a_child_shares_the_file() {
        let open = || File::open(std::env::current_exe().unwrap()).unwrap();
        let held = Held::take(open()).unwrap();
        let _inherited = held.0.try_clone().unwrap();
        assert!(Held::take(open()).is_err());
        drop(held);
        assert!(Held::take(open()).is_ok());
    }
}
