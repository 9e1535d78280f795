//! Renders ops as C: bodies through Tera, formulas as calls of other ops' functions.

use std::collections::HashSet;
use std::error::Error;

use roneo_types::{DType, Expr, Operand, Overload, Signature};

use super::c_types::{self, Function};
use super::entry::formula_type;
use super::error::{CatalogueError, Mistake, line_of, parse_at};
use super::{Catalogue, unreadable};

/// Tera's own message says only that it failed; the causes say why.
fn causes(error: &tera::Error) -> String {
    let chain = std::iter::successors(error.source(), |error| (*error).source());
    let causes: Vec<String> = chain.map(ToString::to_string).collect();
    if causes.is_empty() { error.to_string() } else { causes.join(": ") }
}

fn template_name(op: &str, block: usize) -> String {
    format!("{op} (block {})", block + 1)
}

impl Catalogue {
    pub(super) fn parse_bodies(&mut self) -> Result<(), CatalogueError> {
        self.bodies.autoescape_on(Vec::new());
        for (path, text) in self.snippets.iter().filter(|(path, _)| path.ends_with(".c")) {
            let name = path.trim_start_matches("ops/include/");
            self.bodies.add_raw_template(name, text).map_err(|error| unreadable(path, causes(&error)))?;
        }
        for file in &self.files {
            for (block, code) in file.raw.code.iter().enumerate() {
                let Some(body) = &code.c else { continue };
                let name = template_name(file.raw.name.get_ref(), block);
                parse_at(body, |text| self.bodies.add_raw_template(&name, text).map_err(|e| causes(&e)))
                    .map_err(|mistake| file.blame(mistake))?;
            }
        }
        Ok(())
    }

    /// C that defines these functions and those that they call, each once. It follows [`super::PRELUDE`].
    ///
    /// # Errors
    /// If a body's template or a formula does not suit the function's types, or functions call each other in a ring.
    pub fn c_source<'a>(
        &'a self,
        functions: impl IntoIterator<Item = &'a Function>,
    ) -> Result<String, CatalogueError> {
        let mut unit =
            Unit { catalogue: self, text: String::new(), defined: HashSet::new(), open: Vec::new() };
        functions.into_iter().try_for_each(|function| unit.define(function))?;
        Ok(unit.text)
    }
}

struct Unit<'a> {
    catalogue: &'a Catalogue,
    text: String,
    defined: HashSet<&'a str>,
    /// The functions that wait for their callees to be defined.
    open: Vec<&'a str>,
}

impl<'a> Unit<'a> {
    fn define(&mut self, function: &'a Function) -> Result<(), CatalogueError> {
        let Function { overload, name, inputs, output, .. } = function;
        let (file, op) = (self.catalogue.file(overload.op), &self.catalogue.table[overload.op]);
        if self.open.contains(&name.as_str()) {
            let message = format!("{} calls {name}, which is a ring", self.open.join(" calls "));
            return Err(file.blame(Mistake::new(file.block(overload.signature).signature.span(), message)));
        }
        if !self.defined.insert(name) {
            return Ok(());
        }
        let mut body = Body { catalogue: self.catalogue, function, callees: Vec::new(), steps: Vec::new() };
        let (offset, statements) = body.render().map_err(|mistake| file.blame(mistake))?;
        self.open.push(name);
        body.callees.into_iter().try_for_each(|callee| self.define(callee))?;
        self.open.pop();

        let parameters: Vec<String> =
            inputs.iter().zip(&op.operands).map(|(t, a)| format!("{t} {a}")).collect();
        let (parameters, arguments) = (parameters.join(", "), op.operands.join(", "));
        let hook = name.replacen("op_", "HW_", 1);
        // TOML drops a line end that directly follows the opening quotes.
        let line = line_of(&file.text, offset) + usize::from(file.text[offset..].get(3..4) == Some("\n"));
        self.text += &format!(
            "OP {output} {name}({parameters}) {{\n#ifdef {hook}\nreturn {hook}({arguments});\n#else\n\
             #line {line} \"ops/{}.toml\"\n{}\n#endif\n}}\n",
            op.name,
            statements.trim_end()
        );
        Ok(())
    }
}

struct Body<'a> {
    catalogue: &'a Catalogue,
    function: &'a Function,
    callees: Vec<&'a Function>,
    /// A formula's distinct calls, each with its C type. Step `n` is held in the variable `step_n`.
    steps: Vec<(&'a str, String)>,
}

impl<'a> Body<'a> {
    /// The statements, and where their source starts in the op's file.
    fn render(&mut self) -> Result<(usize, String), Mistake> {
        let Function { overload, lane_bytes, .. } = *self.function;
        let (table, file) = (&self.catalogue.table, self.catalogue.file(overload.op));
        let (code, instance) =
            (file.block(overload.signature), &file.instances[usize::from(overload.signature)]);
        if let (Some(text), Some((formula, _))) = (&code.formula, &table[overload.op].composition) {
            let value =
                parse_at(text, |_| self.value(formula, &instance.signature, instance.signature.output))?;
            let steps =
                self.steps.iter().enumerate().map(|(n, (t, call))| format!("{t} step_{n} = {call}; "));
            return Ok((text.span().start, format!("{}return {value};", steps.collect::<String>())));
        }
        let mut variables = c_types::variables(instance, lane_bytes);
        for name in &code.uses {
            let callee = parse_at(name, |name| {
                let op = file.names(table).find(name)?;
                let operands = vec![Operand::Typed(instance.variables[0]); table[op].operands.len()];
                self.callee(table.resolve(op, &operands).map_err(|error| error.to_string())?)
            })?;
            variables.insert(name.get_ref(), &callee.name);
        }
        let span = code.c.as_ref().unwrap_or(&code.signature).span();
        let text = self
            .catalogue
            .bodies
            .render(&template_name(&table[overload.op].name, instance.block), &variables);
        let explain = |error| format!("{}; docs/formats.md lists the variables", causes(&error));
        Ok((span.start, text.map_err(|error| Mistake::new(span, explain(error)))?))
    }

    fn callee(&mut self, overload: Overload) -> Result<&'a Function, String> {
        let table = &self.catalogue.table;
        let callee = self.catalogue.function(overload, self.function.lane_bytes).ok_or_else(|| {
            let (name, signature) = (&table[overload.op].name, table.signature(overload));
            format!("`{name}` has no such function for {signature}; leave this type out of `vector`")
        })?;
        self.callees.push(callee);
        Ok(callee)
    }

    fn step(&mut self, overload: Overload, arguments: &[String]) -> Result<String, String> {
        let callee = self.callee(overload)?;
        let step = (callee.output.as_str(), format!("{}({})", callee.name, arguments.join(", ")));
        let position = self.steps.iter().position(|earlier| *earlier == step).unwrap_or_else(|| {
            self.steps.push(step);
            self.steps.len() - 1
        });
        Ok(format!("step_{position}"))
    }

    /// A C expression for the formula's value as a `wanted`.
    fn value(&mut self, formula: &Expr, signature: &Signature, wanted: DType) -> Result<String, String> {
        let table = &self.catalogue.table;
        let dtype = match formula_type(formula, signature, table)? {
            Operand::Typed(dtype) => dtype,
            Operand::Weak(literal) => {
                let value = literal.to_scalar(wanted).map_err(|error| error.to_string())?;
                return Ok(c_types::constant(value, self.function.lane_bytes));
            }
        };
        let value = match formula {
            Expr::Call(op, arguments) => {
                let types: Result<Vec<_>, _> =
                    arguments.iter().map(|a| formula_type(a, signature, table)).collect();
                let overload = table.resolve(*op, &types?).map_err(|error| error.to_string())?;
                let typed = arguments.iter().zip(&table.signature(overload).inputs);
                let values: Result<Vec<_>, _> =
                    typed.map(|(a, input)| self.value(a, signature, *input)).collect();
                self.step(overload, &values?)?
            }
            Expr::Operand(at) => table[self.function.overload.op].operands[usize::from(*at)].clone(),
            _ => return Err("only a derivative may use `result`".into()),
        };
        match table.overload(self.catalogue.find("cast")?, &[dtype], wanted) {
            Some(cast) => self.step(cast, &[value]),
            None => Ok(value),
        }
    }
}
