//! Random array programs, against NumPy's results, its printing, and finite differences.

use roneo::builder::{Arg, Index, Norm, Overlap, Reduction, Triangle};
use roneo::graph::NodeId;
use roneo::{Builder, DType, Result, Tensor};
use serde::Deserialize;

use crate::derivatives::check_derivatives;
use crate::harness::{finish, is_close, numbers, run};

#[derive(Deserialize)]
struct Array {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Array {
    fn tensor(&self) -> Tensor {
        Tensor::from_bytes(self.dtype, &self.shape, &self.bytes[..]).unwrap()
    }
}

#[derive(Debug, Deserialize)]
enum Item {
    Integer(i32),
    Value(usize),
    Slice(Option<isize>, Option<isize>, isize),
    NewAxis,
}

#[derive(Debug, Deserialize)]
struct Step {
    name: String,
    operands: Vec<usize>,
    numbers: Vec<isize>,
    index: Vec<Item>,
}

#[derive(Deserialize)]
struct Program {
    given: Vec<Array>,
    steps: Vec<Step>,
    result: Array,
    str: String,
    repr: String,
}

fn programs(seed: u32, count: usize, smooth: bool) -> Vec<Program> {
    let seed = std::env::var("RONEO_SEED").map_or(seed, |seed| seed.parse().unwrap());
    let request = serde_json::json!({ "seed": seed, "count": count, "smooth": smooth });
    roneo_reference::run(include_str!("programs.py"), &request).unwrap()
}

fn reduction(name: &str) -> Option<Reduction> {
    use Reduction::*;
    let all = [Sum, Prod, Mean, Min, Max, Any, All, Median, Var(0), ArgMin, ArgMax];
    all.into_iter().find(|it| format!("{it:?}").to_lowercase().trim_end_matches("(0)") == name)
}

fn apply(b: &mut Builder, step: &Step, values: &[NodeId]) -> Result<NodeId> {
    let (v, n): (Vec<NodeId>, _) = (step.operands.iter().map(|at| values[*at]).collect(), &step.numbers[..]);
    let (x, args): (_, Vec<Arg>) = (v[0], v.iter().map(|it| Arg::Node(*it)).collect());
    let item = |item: &Item| match *item {
        Item::Integer(at) => Index::At(at.into()),
        Item::Value(at) => Index::At(values[at].into()),
        Item::Slice(start, stop, step) => Index::Slice(start, stop, step),
        Item::NewAxis => Index::NewAxis,
    };
    let index: Vec<Index> = step.index.iter().map(item).collect();
    let overlap = || [Overlap::Full, Overlap::Same, Overlap::Valid][n[0] as usize];
    match &step.name[..] {
        "transpose" => b.transpose(x, Some(n)),
        "reshape" => b.reshape(x, n),
        "flip" => b.flip(x, Some(n)),
        "roll" => b.roll(x, n[0], n[1]),
        "tile" => b.tile(x, &n.iter().map(|count| *count as usize).collect::<Vec<_>>()),
        "repeat" => b.repeat(x, n[0] as usize, n[1]),
        "diag" => b.diag(x, n[0]),
        "tril" => b.tril(x, n[0]),
        "diff" => b.diff(x, n[0]),
        "windows" => b.sliding_windows(x, n[0] as usize, n[1]),
        "concatenate" => b.concatenate(&v, n[0]),
        "stack" => b.stack(&args, n[0]),
        "eye" => {
            let &[.., rows, columns] = b.shape(x) else { unreachable!() };
            b.eye(rows, columns, n[0], b.dtype(x)).and_then(|eye| b.eval(x * eye))
        }
        "index" => b.index(x, &index),
        "set" => b.set(x, &index, v[1]),
        "add_at" => b.update(x, &index, args[1], Some(b.op("add")?)),
        "norm" => b.norm(x, Norm::Euclidean, Some(&n[1..]), n[0] == 1),
        "matmul" => b.matmul(x, v[1]),
        "dot" => b.dot(x, v[1]),
        "outer" => b.outer(x, v[1]),
        "cross" => b.cross(x, v[1]),
        "trace" => b.trace(x, 0),
        "solve" => b.solve(x, v[1]),
        "lower" => b.solve_triangular(x, v[1], Triangle::Lower),
        "upper" => b.solve_triangular(x, v[1], Triangle::Upper),
        "cholesky" => b.cholesky(x),
        "inv" => b.inv(x),
        "det" => b.det(x),
        "sort" => b.sort(x, n[0]),
        "argsort" => b.argsort(x, n[0]),
        "cumsum" => b.cumsum(x, n[0]),
        "cumprod" => b.cumprod(x, n[0]),
        "convolve" => b.convolve(x, v[1], overlap()),
        "correlate" => b.correlate(x, v[1], overlap()),
        "polyval" => b.polyval(x, args[1]),
        "searchsorted" => b.searchsorted(v[1], args[0], false),
        "interp" => b.interp(args[0], v[1], v[2], [None; 2]),
        "interp2" => b.interp2(args[0], args[1], v[2], v[3], v[4]),
        name => match reduction(name) {
            Some(reduction) => b.reduce(reduction, x, Some(&n[1..]), n[0] == 1),
            None => b.call(name, &args),
        },
    }
}

/// The builder, the inputs with their values, and the result.
fn trace(program: &Program) -> (Builder, Vec<(NodeId, Tensor)>, NodeId) {
    let (mut builder, mut values, mut inputs) = (Builder::new().unwrap(), Vec::new(), Vec::new());
    let mut given = program.given.iter().map(Array::tensor);
    for step in &program.steps {
        let value = match &step.name[..] {
            "constant" => builder.constant(&given.next().unwrap()),
            "input" => {
                let value = given.next().unwrap();
                let name = format!("x{}", inputs.len());
                builder.input(&name, value.dtype(), value.shape()).inspect(|node| inputs.push((*node, value)))
            }
            _ => apply(&mut builder, step, &values),
        };
        values.push(value.unwrap());
    }
    (builder, inputs, values[values.len() - 1])
}

/// Runs a check on every program, and then fails if any did.
fn check_all(programs: &[Program], check: fn(&Program)) {
    let fails = |program: &&Program| std::panic::catch_unwind(|| check(program)).is_err();
    let describe = |program: &Program| {
        let given: Vec<_> = program.given.iter().map(|it| (it.dtype, &it.shape)).collect();
        println!("on {given:?}: {:?}", program.steps);
    };
    assert_eq!(programs.iter().filter(fails).map(describe).count(), 0, "failures");
}

#[test]
fn random_programs_compute_and_print_as_numpy_does() {
    check_all(&programs(1, 1200, false), |program| {
        let ((mut builder, inputs, result), expected) = (trace(program), program.result.tensor());
        let values: Vec<Tensor> = inputs.into_iter().map(|(_, value)| value).collect();
        let found = run(&finish(&mut builder, &[result]), &values).remove(0);
        assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
        let tolerance = if values.iter().any(|it| it.dtype() == DType::F32) { 1e-3 } else { 1e-10 };
        assert!(is_close(&numbers(&found), &numbers(&expected), tolerance), "{found}\nis not\n{expected}");
        assert_eq!(format!("{expected:?}"), program.repr);
        assert_eq!(expected.to_string(), program.str);
    });
}

#[test]
fn random_programs_have_the_derivatives_of_finite_differences() {
    check_all(&programs(2, 200, true), |program| {
        let (mut builder, inputs, result) = trace(program);
        check_derivatives(&mut builder, &inputs, result);
    });
}
