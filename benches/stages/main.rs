//! Each stage alone. Run with `cargo bench --features bench`, and add `-- NAME` for some.

mod decompose;
mod libraries;
mod segment;
mod table;

fn main() {
    divan::main();
}
