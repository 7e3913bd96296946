//! What the user hears while files are inherited.

/// Whoever waits for the files.
pub trait Reporter {
    /// Something that is said once, and tells where data went or how much of it is coming.
    fn notice(&self, text: &str);
    fn warn(&self, text: &str);
    /// False if it is not worth looking for anything to warn of.
    fn wants_warnings(&self) -> bool;
    /// Called now and then once a copy has taken a second, and last with `done == total`.
    fn progress(&self, done: usize, total: usize);
}

/// For a repository that has nothing to inherit.
impl Reporter for () {
    fn notice(&self, _: &str) {}
    fn warn(&self, _: &str) {}
    fn wants_warnings(&self) -> bool {
        false
    }
    fn progress(&self, _: usize, _: usize) {}
}
