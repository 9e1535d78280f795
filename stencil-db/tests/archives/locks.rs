//! Locks as editors, merges and damage leave them.

use std::fs;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use roneo_stencil_db::{Error, Lock};
use tempfile::NamedTempFile;

fn read(file: &NamedTempFile, bytes: impl AsRef<[u8]>) -> Result<Lock, Error> {
    // A new file, since some file systems wait for the disk when one is overwritten.
    fs::remove_file(file).and_then(|()| fs::write(file, bytes)).unwrap();
    Lock::read(file.path())
}

#[test]
fn line_ends_and_the_case_of_a_hash_change_nothing_and_faults_are_named() {
    let (file, lock) = (NamedTempFile::new().unwrap(), Lock::builtin());
    let (text, hash) = (lock.to_string(), lock.sha256("armv6").unwrap());
    let saved = format!("\u{feff}{}", text.replace('\n', "\r\n").replace(hash, &hash.to_uppercase()));
    assert_eq!(&read(&file, saved).unwrap(), lock);
    for (bytes, fault) in [
        (text.replace("version = 1", "version = 2\nsigned = true").into_bytes(), "version 2"),
        (text.replace(hash, "../../other").into(), "the hash of armv6 is no SHA-256"),
        (text.replace("[inputs]", "<<<<<<< HEAD").into(), "<<<<<<< HEAD"),
        (text.encode_utf16().chain([0xfeff]).flat_map(u16::to_le_bytes).collect(), "not UTF-8"),
        (format!("version = {}", "[".repeat(1 << 20)).into(), "recurs"),
        (vec![b'\n'; 5 << 20], "larger than 4 MiB"),
    ] {
        let message = read(&file, bytes).unwrap_err().to_string();
        assert!(message.contains("is not a lock") && message.contains(fault), "{fault}: {message:.300}");
    }
}

fn mutate(random: &mut SmallRng, bytes: &mut Vec<u8>) {
    const TOKENS: &[&str] = &[
        "\"",
        "'",
        "\"\"\"",
        "\\",
        "\\u0000",
        "\\U0001F600",
        "\\n",
        "\n",
        "\r",
        "\r\n",
        "#",
        "=",
        ".",
        ",",
        " ",
        "[",
        "]",
        "[[",
        "{",
        "}",
        "\0",
        "\u{feff}",
        "é",
        "-1",
        "4294967297",
        "1e999",
        "1979-05-27",
        "true",
        "version",
        "sha256",
        "archives",
        "A",
        "[archives.\"\"]\n",
        "\"a.b\" = \"\"\n",
        "inputs = {}\n",
    ];
    let at = random.random_range(0..=bytes.len());
    let end = bytes.len().min(at + random.random_range(0..3));
    let mut lines: Vec<Vec<u8>> = bytes.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect();
    match random.random_range(0..10) {
        0 => bytes.truncate(at),
        1 => bytes[at..end].fill(random.random()),
        2..5 if !lines.is_empty() => {
            let [from, to] = [(); 2].map(|()| random.random_range(0..lines.len()));
            match random.random_range(0..3) {
                0 => lines.swap(from, to),
                1 => lines.insert(to, lines[from].clone()),
                _ => drop(lines.remove(from)),
            }
            *bytes = lines.concat();
        }
        _ => drop(bytes.splice(at..end, TOKENS.choose(random).unwrap().bytes())),
    }
}

#[test]
fn a_damaged_lock_is_refused_or_is_one_that_survives_being_written() {
    // Short, so that most changes meet its structure.
    let mut seed = Lock::builtin().clone();
    seed.archives.retain(|name, _| name.starts_with("riscv"));
    seed.inputs.retain(|name, _| name.contains("riscv") || name.starts_with("musl "));
    let (file, text, mut random) =
        (NamedTempFile::new().unwrap(), seed.to_string(), SmallRng::seed_from_u64(4));
    let (cases, mut changed) =
        (std::env::var("RONEO_FUZZ_CASES").map_or(3000, |count| count.parse().unwrap()), 0);
    for _ in 0..cases {
        let mut bytes = text.clone().into_bytes();
        (0..random.random_range(1..4)).for_each(|_| mutate(&mut random, &mut bytes));
        match read(&file, &bytes) {
            Ok(lock) => {
                let written = String::from_utf8(bytes).unwrap().to_lowercase();
                for pinned in lock.archives.values() {
                    assert!(pinned.sha256.len() == 64 && written.contains(&pinned.sha256), "{written}");
                }
                assert_eq!(read(&file, lock.to_string()).unwrap(), lock, "{written}");
                changed += u32::from(lock != seed);
            }
            Err(error) => {
                assert!(matches!(&error, Error::Malformed { path, .. } if path == file.path()), "{error}")
            }
        }
    }
    assert!((cases / 20..cases / 2).contains(&changed), "{changed} of {cases} were read as another lock");
}
