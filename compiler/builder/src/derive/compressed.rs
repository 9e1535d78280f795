//! Sparse Jacobians and Hessians: the pattern is found and coloured, and one direction serves all columns of a colour.

use roneo_ir::Tensor;
use roneo_ir::graph::NodeId;
use rustc_hash::FxHashMap;

use super::cone::Cone;
use super::dependence::Dependence;
use super::pattern::{Colours, Pattern, colouring};
use super::unknowns::Unknowns;
use crate::{Builder, Error, Result, select};

/// The most directions that are followed at once. More take turns, which bounds the memory.
const MOST_DIRECTIONS: usize = 48;

impl Builder {
    /// The entries of the Jacobian of the flattened `y` by the flattened `x` that may be other than zero: their pattern,
    /// and their values in its order. Time and memory follow the number of colours that the pattern needs.
    pub fn sparse_jacobian(&mut self, y: NodeId, x: NodeId) -> Result<(Pattern, NodeId)> {
        let dtype = self.result_type(&[y.into(), x.into(), 1.0.into()]);
        self.deriving(|builder| {
            let unknowns = builder.unknowns(y, &[x])?;
            if !unknowns.originals.is_empty() {
                let message =
                    "a sparse derivative by a gathered or padded array is not defined; wrap it in `variable`";
                return Err(Error::Misuse(message.into()));
            }
            let (rows, columns_of_leaves) = builder.pattern_of_rows(y, x, &unknowns)?;
            let (pattern, [of_columns, of_rows]) = (rows.transposed(), colouring(&rows));
            let seeds = columns_of_leaves.iter().map(|column| of_columns.of[(*column)?]).collect();
            let (forward, width) =
                builder.forward_passes(y, &unknowns, &Colours { of: seeds, ..of_columns })?;
            let reverse = builder.reverse_passes(y, x, &of_rows)?;
            let ([height, length], before) = (pattern.shape(), builder.size(forward));
            let place =
                |(row, column): (usize, usize)| match (of_rows.of[row], of_columns.of[column].unwrap_or(0)) {
                    (Some(pass), _) => (before + pass * length + column) as i32,
                    (None, colour) => ((colour / width * height + row) * width + colour % width) as i32,
                };
            let places = builder.constant(&Tensor::from(pattern.entries().map(place).collect::<Vec<_>>()))?;
            let found = [builder.ravel(forward)?, builder.ravel(reverse)?];
            let found = builder.concatenate(&found, 0)?;
            let values = builder.take_row(found, places)?;
            Ok((pattern, builder.astype(values, dtype)?))
        })
    }

    /// The same for the second derivatives of a scalar. Both triangles are given.
    pub fn sparse_hessian(&mut self, y: NodeId, x: NodeId) -> Result<(Pattern, NodeId)> {
        let shape = roneo_ir::ShapeText(self.shape(y));
        crate::require!(self.size(y) == 1, "a sparse Hessian is that of a scalar, not of shape {shape}");
        // Each value that a reversed loop kept would need its changes in all directions kept too.
        self.derived.recomputes = true;
        let gradient = self.element(y, 0).and_then(|y| self.jacobian(y, x));
        self.derived.recomputes = false;
        self.sparse_jacobian(gradient?, x)
    }

    /// The pattern of the transposed Jacobian, and the column, if any, that each element of the leaves is.
    fn pattern_of_rows(
        &mut self,
        y: NodeId,
        x: NodeId,
        unknowns: &Unknowns,
    ) -> Result<(Pattern, Vec<Option<usize>>)> {
        let mut columns = vec![None; unknowns.leaves.iter().map(|leaf| self.size(*leaf)).sum()];
        let mut members = |cone: &Cone, of: NodeId| -> Result<_> {
            let mut dependence = Dependence::new(self);
            dependence.follow(cone, &unknowns.leaves)?;
            Ok(dependence.of(of))
        };
        let (sources, rows) = (members(&unknowns.arrangement, x)?, members(&unknowns.cone, y)?);
        for (column, sources) in sources.iter().enumerate() {
            sources.iter().for_each(|source| columns[*source] = Some(column));
        }
        let row = |elements: Vec<usize>| {
            let mut row: Vec<usize> = elements.into_iter().filter_map(|element| columns[element]).collect();
            row.sort_unstable();
            row
        };
        Ok((Pattern::of_columns(self.size(x), rows.into_iter().map(row)), columns))
    }

    /// The colours as an `int32` array of a value's shape, with -1 for none.
    fn colour_table(&mut self, colours: &[Option<usize>], like: NodeId) -> Result<NodeId> {
        let colours: Vec<i32> =
            colours.iter().map(|colour| colour.map_or(-1, |colour| colour as i32)).collect();
        self.constant(&Tensor::new(&colours, self.shape(like))?)
    }

    /// The change in `y` for each colour of the leaves' elements, by turn, element and direction; and how many
    /// directions a turn has.
    fn forward_passes(
        &mut self,
        y: NodeId,
        unknowns: &Unknowns,
        colours: &Colours,
    ) -> Result<(NodeId, usize)> {
        if colours.count == 0 {
            return Ok((self.zeros(&[0], self.change_type_of(y))?, 1));
        }
        let turns = colours.count.div_ceil(MOST_DIRECTIONS);
        let (width, mut rest, mut tables) =
            (colours.count.div_ceil(turns), &colours.of[..], FxHashMap::default());
        for &leaf in &unknowns.leaves {
            tables.insert(
                leaf,
                self.colour_table(rest.split_off(..self.size(leaf)).unwrap_or_default(), leaf)?,
            );
        }
        let turn = |builder: &mut Builder, turn: NodeId| {
            let seed = |&leaf: &NodeId| {
                let [own, wanted] = [builder.expand_dims(tables[&leaf], -1)?, builder.iota(width)?];
                let [own, wanted] = [builder.eval(own - turn * width)?, wanted]
                    .map(|x| builder.astype(x, builder.change_type_of(leaf).real()));
                let one = builder.convert(1, builder.change_type_of(leaf))?;
                Ok((leaf, builder.eval(select(own?.equals(wanted?), one, 0))?))
            };
            let seeds: Vec<_> = unknowns.leaves.iter().map(seed).collect::<Result<_>>()?;
            Ok(builder.sweep_directions(&unknowns.cone, width, &seeds, &[y])?[0])
        };
        let passes = if turns == 1 {
            self.node(0).and_then(|first| turn(self, first))
        } else {
            self.tabulate(turns, turn)
        };
        Ok((passes?, width))
    }

    /// The weights of `x` for each colour of the rows.
    fn reverse_passes(&mut self, y: NodeId, x: NodeId, colours: &Colours) -> Result<NodeId> {
        if colours.count == 0 {
            return self.zeros(&[0], self.change_type_of(y));
        }
        let table = self.colour_table(&colours.of, y)?;
        self.tabulate(colours.count, |builder, colour| {
            let weights = builder.eval(select(table.equals(colour), 1.0, 0.0))?;
            let weights = builder.seed(y, weights)?;
            Ok(builder.pull_back(y, &[x], weights)?[0])
        })
    }
}
