use std::fs;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use roneo_templates::{Catalogue, CatalogueError};

const TWICE: &str = r#"format = 1
id = 10000
name = "twice"
doc = """Two times
the value."""
operands = ["a"]
examples = ["1.5 -> 3.0"]

[derivative]
a = "2"

[[code]]
signature = "T -> T"
T = "float"
c = '''
{{T}} sum = a + a;
return sum;
'''
"#;

/// The catalogue with this file, and the C of its op.
fn load(file_name: &str, bytes: impl AsRef<[u8]>) -> Result<(Catalogue, String), CatalogueError> {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("ops")).unwrap();
    fs::write(folder.path().join("ops").join(file_name), bytes).unwrap();
    let catalogue = Catalogue::with_directory(folder.path())?;
    let c = catalogue.c_source(catalogue.functions(catalogue.table().find("twice").unwrap()))?;
    Ok((catalogue, c))
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let refusal = load("twice.toml", TWICE.to_owned() + &"\n".repeat(1 << 20)).err().unwrap();
    assert!(refusal.to_string().contains("at most 1 MiB"), "{refusal}");
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let meaning = |name, text: String| {
        let (catalogue, c) = load(name, text).unwrap();
        let op = catalogue.table().find("twice").unwrap();
        (catalogue.table()[op].clone(), catalogue.file(op).text.clone(), c)
    };
    let clean = meaning("twice.toml", TWICE.into());
    assert!(clean.2.contains("#line 16 \"ops/twice.toml\"\nf32 sum = a + a;"), "{}", clean.2);
    assert_eq!(meaning("twice.toml", TWICE.replace('\n', "\r\n")), clean);
    assert_eq!(meaning("twice.toml", TWICE.replace('\n', "\r")), clean);
    assert_eq!(meaning("Twice.TOML", format!("\u{feff}{TWICE}")), clean);

    let utf16: Vec<u8> = TWICE.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(load("twice.toml", utf16).unwrap_err().message.contains("UTF-8"));
}

#[test]
fn a_mistake_gets_its_file_its_line_and_a_way_out() {
    let deep = format!("a = \"{}a\"", "(".repeat(100_000));
    let body = "c = '''\n{{T}} sum = a + a;\nreturn sum;\n'''";
    let mistakes = [
        ("format = 1", "format = 2\nnovelty = 1", 1, "reads op format 1, not 2"),
        ("id = 10000", "id = 1", 2, "ops/add.toml has the id 1"),
        ("name = \"twice\"", "name = \"thrice\"", 3, "thrice.toml"),
        ("name = \"twice\"", "name = \"twice\"\naliases = [\"abs\"]", 4, "ops/absolute.toml has the name"),
        ("[\"a\"]", "[\"a b\"]", 6, "is no name"),
        ("[\"a\"]", "[\"int\"]", 6, "reserved"),
        ("[\"a\"]", "[]", 6, "one to three"),
        ("examples", "exampels", 7, "did you mean `examples`"),
        ("1.5 -> 3.0", "1.5 = 3.0", 7, "an example reads like"),
        ("1.5 -> 3.0", "1+2j -> 3.0", 7, "not defined for"),
        ("a = \"2\"", "b = \"2\"", 10, "unknown operand `b`"),
        ("a = \"2\"", "a = \"sqrtt(a)\"", 10, "did you mean `sqrt`"),
        ("a = \"2\"", "a = \"2 * reslt\"", 10, "did you mean `result`"),
        ("a = \"2\"", "a = \"a ** 2\"", 10, "use power(a, b)"),
        ("a = \"2\"", "a = \"sin(a, a)\"", 10, "takes 1 operand"),
        ("a = \"2\"", "a = \"modf(a)\"", 10, "two results"),
        ("a = \"2\"", &deep, 10, "at most 200 terms"),
        ("[derivative]\na = \"2\"", "[laws]\ninvolutoin = \"float\"", 10, "did you mean `involution`"),
        ("[derivative]\na = \"2\"", "[laws]\ncommutative = \"float\"", 10, "of 1 operand"),
        ("\"T -> T\"", "\"T, T -> T\"", 13, "one type for each"),
        ("\"float\"", "\"flaot32\"", 14, "did you mean `float32`"),
        ("\"float\"", "\"inexact\"\nvector = \"complex\"", 15, "no vector form"),
        ("{{T}} sum", "{{Tee}} sum", 15, "`Tee`"),
        ("{{T}} sum", "{% if %} sum", 15, "expected"),
        (body, "formula = \"twice(a)\"", 13, "a ring"),
        (body, "", 13, "either `c` or `formula`"),
    ];
    for (right, wrong, line, advice) in mistakes {
        let error = load("twice.toml", TWICE.replacen(right, wrong, 1)).map(drop).unwrap_err();
        assert!(error.path.ends_with("twice.toml") && error.message.contains(advice), "{advice}: {error}");
        assert_eq!(error.line, line, "{error}");
    }
}

#[test]
fn a_users_op_takes_the_name_of_a_newer_built_in_one_which_stays_what_it_was() {
    let text = TWICE.replace("name = \"twice\"", "name = \"rounding_right_shift\"\naliases = [\"twice\"]");
    let (catalogue, _) = load("rounding_right_shift.toml", text).unwrap();
    let table = catalogue.table();
    let (users, ours) =
        (table.find("rounding_right_shift").unwrap(), table.own("rounding_right_shift").unwrap());
    assert_eq!((table[users].stable_id, table[ours].name.as_str()), (10_000, "roneo_rounding_right_shift"));
    // One of our op's signatures calls another by the old name.
    assert!(!catalogue.c_source(catalogue.functions(ours)).unwrap().contains("a + a"));
}

#[test]
fn a_missing_catalogue_is_an_error_and_one_without_ops_is_not() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Catalogue::with_directory(folder.path()).is_ok());
    assert!(Catalogue::with_directory(&folder.path().join("absent")).is_err());
}

#[test]
fn a_new_op_file_loads_and_takes_a_free_id_and_name() {
    let builtin = Catalogue::builtin().unwrap();
    let (catalogue, _) = load("twice.toml", builtin.new_op_file("twice", false).unwrap()).unwrap();
    assert!(catalogue.new_op_file("other", false).unwrap().contains("id = 10001\n"));
    for name in ["twice", "abs", "../up", "Big", ""] {
        assert!(catalogue.new_op_file(name, false).is_err(), "{name}");
    }
}

#[test]
fn every_built_in_op_has_an_example() {
    let catalogue = Catalogue::builtin().unwrap();
    for op in catalogue.ops() {
        assert!(!catalogue.file(op).examples.is_empty(), "{}", catalogue.file(op).path);
    }
}

#[test]
fn a_damaged_op_file_never_panics() {
    let builtin = Catalogue::builtin().unwrap();
    let files: Vec<_> =
        (0..builtin.table().ops.len()).map(|op| builtin.file(roneo_types::OpId(op as u16))).collect();
    let (mut random, mut refused) = (SmallRng::seed_from_u64(3), 0);
    let rounds = std::env::var("RONEO_FUZZ_CASES").map_or(100, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let [file, other] = [(); 2].map(|()| files[random.random_range(0..files.len())]);
        let mut lines: Vec<_> = file.text.lines().map(|line| line.as_bytes().to_vec()).collect();
        lines
            .iter_mut()
            .filter(|line| line.starts_with(b"id = "))
            .for_each(|line| *line = b"id = 10000".into());
        lines
            .iter_mut()
            .filter(|line| line.starts_with(b"name = "))
            .for_each(|line| *line = b"name = 'twice'".into());
        lines.retain(|line| !line.starts_with(b"aliases = "));
        let at = random.random_range(0..lines.len());
        let column = random.random_range(0..=lines[at].len());
        match random.random_range(0..4) {
            0 => drop(lines.remove(at)),
            1 => lines[at] = other.text.lines().cycle().nth(random.random_range(0..100)).unwrap().into(),
            2 => lines[at].insert(column, random.random_range(b' '..=0x80)),
            _ => lines[at] = [&lines[at][..column / 2], &lines[at][column..]].concat(),
        }
        refused += usize::from(load("twice.toml", lines.join(&b'\n')).is_err());
    }
    assert!((rounds / 10..rounds).contains(&refused), "{refused} of {rounds} were refused");
}
