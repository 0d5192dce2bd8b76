//! The sandbox's shim, for this crate's tests: cargo builds no other package's programs for them.

fn main() {
    metacore_sandbox::shim_main()
}
