//! Forges: a real Gitea, and the stand-ins for GitHub and GitLab held to what their vendors publish.

#[path = "../../support/forge/mod.rs"]
pub mod fake;
mod gitea;
mod hosted;
mod server;

use std::process::Child;

/// Ends with the test, however that ends.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
