//! A twin of the `harken` binary. Cargo builds only a package's own binaries for its tests, so
//! this is how the suite is sure to run the code as it is now.

fn main() -> std::process::ExitCode {
    harken::main()
}
