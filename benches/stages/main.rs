//! Each stage alone, and whole commands. Run with `cargo bench`, or `cargo bench -- NAME` for some.

mod segment;

fn main() {
    divan::main();
}
