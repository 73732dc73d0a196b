//! Each stage alone, and whole commands. Run with `cargo bench`, or `cargo bench -- NAME` for some.

mod decompose;
mod libraries;
mod segment;
mod table;

fn main() {
    divan::main();
}
