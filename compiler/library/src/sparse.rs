//! Products with a matrix of a fixed sparse pattern, in time that follows its entries.

use std::collections::BTreeMap;

use roneo_builder::{Builder, Pattern, require};
use roneo_ir::graph::NodeId;
use roneo_ir::{Result, ShapeText, Tensor};

/// Rows of up to this many entries are grouped by their exact length, and longer ones to within a quarter.
const EXACT_LENGTHS: usize = 8;

fn gather(builder: &mut Builder, x: NodeId, indices: &[i32], shape: &[usize]) -> Result<NodeId> {
    let indices = builder.constant(&Tensor::new(indices, shape)?)?;
    builder.take_row(x, indices)
}

/// `matrix @ x` for a vector or a matrix `x`, where the matrix has these `values` at the entries of its pattern.
pub fn sparse_matmul(builder: &mut Builder, pattern: &Pattern, values: NodeId, x: NodeId) -> Result<NodeId> {
    let ([rows, columns], shape) = (pattern.shape(), builder.dims(x));
    require!(
        matches!(shape[..], [length] | [length, _] if length == columns)
            && builder.shape(values) == [pattern.len()],
        "a sparse matrix of shape {} with {} values does not fit shape {} in `matmul`",
        ShapeText(&[rows, columns]),
        builder.size(values),
        ShapeText(&shape)
    );
    let mut by_row = vec![Vec::new(); rows];
    for (entry, (row, column)) in (0..).zip(pattern.entries()) {
        by_row[row].push((entry, column as i32));
    }
    let mut groups = BTreeMap::<usize, Vec<usize>>::new();
    for (row, entries) in by_row.iter().enumerate() {
        let grain = if entries.len() <= EXACT_LENGTHS { 1 } else { 1 << (entries.len().ilog2() - 2) };
        groups.entry(entries.len().next_multiple_of(grain)).or_default().push(row);
    }
    // Short rows are filled up with the product of two zeros.
    let both = builder.promote(&[values.into(), x.into()])?;
    let is_ragged = groups.iter().any(|(length, rows)| rows.iter().any(|row| by_row[*row].len() < *length));
    let [values, x] = [both[0], both[1]].map(|it| builder.pad(it, 0, [0, is_ragged.into()], false.into()));
    let (values, x, spare) = (values?, x?, (pattern.len() as i32, columns as i32));
    let (mut sums, mut places) =
        (vec![builder.zeros(&[&[0], &shape[1..]].concat(), builder.dtype(x))?], vec![0; rows]);
    for (place, row) in (0..).zip(groups.values().flatten()) {
        places[*row] = place;
    }
    for (length, rows) in &groups {
        let nth = |k: usize| {
            rows.iter().map(|row| by_row[*row].get(k).copied().unwrap_or(spare)).collect::<Vec<_>>()
        };
        let (entries, picks): (Vec<i32>, Vec<i32>) = (0..*length).flat_map(nth).unzip();
        let picked = gather(builder, x, &picks, &[*length, rows.len()])?;
        let factors = gather(builder, values, &entries, &[*length, rows.len()])?;
        let terms = builder.keep_axes(factors, picked)? * picked;
        let terms = builder.eval(terms).and_then(|terms| builder.moveaxis(terms, 0, -1))?;
        sums.push(builder.combine_last("add", terms, 1)?);
    }
    let sums = builder.concatenate(&sums, 0)?;
    if places.is_sorted() { Ok(sums) } else { gather(builder, sums, &places, &[rows]) }
}

/// The dense matrix that has these `values` at the entries of a pattern.
pub fn sparse_to_dense(builder: &mut Builder, pattern: &Pattern, values: NodeId) -> Result<NodeId> {
    let ([rows, columns], given) = (pattern.shape(), ShapeText(builder.shape(values)));
    require!(
        given.0 == [pattern.len()],
        "a pattern of {} entries does not fit values of shape {given}",
        pattern.len()
    );
    let zeros =
        builder.zeros(&[rows, columns], builder.dtype(values)).and_then(|zeros| builder.ravel(zeros))?;
    let places: Vec<i32> = pattern.entries().map(|(row, column)| (row * columns + column) as i32).collect();
    let places = builder.constant(&places.into())?;
    let flat = builder.scatter(zeros, places, values, None)?;
    builder.with_shape(flat, &[rows, columns])
}
