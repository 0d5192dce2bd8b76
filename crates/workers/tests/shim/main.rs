//! The sandbox's shim, for this crate's tests.

fn main() {
    metacore_sandbox::shim_main()
}
