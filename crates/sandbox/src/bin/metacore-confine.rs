//! The sandbox's shim on its own, for tests and for programs that embed the library.

fn main() {
    metacore_sandbox::shim_main()
}
