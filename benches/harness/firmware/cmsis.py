"""Programs as calls of Arm's CMSIS-DSP."""

from ..peers import c, sources as distributions
from .program import Program

NAME = "CMSIS-DSP"
# The files that each needs. Its fixed-point code is left out: that needs headers which the distribution lacks.
PROGRAMS = {
    "dense_covariance": ["Matrix/mat_mult", "Matrix/mat_trans", "Matrix/mat_add"],
    "cholesky": [
        f"Matrix/mat_{name}"
        for name in ("cholesky", "trans", "solve_lower_triangular", "solve_upper_triangular")
    ],
    "biquads": ["Filtering/biquad_cascade_df2T"],
    "fir": ["Filtering/fir"],
    "network": ["Matrix/mat_vec_mult", "BasicMath/add", "BasicMath/clip"],
}


def sources(program: Program) -> tuple[list[str], list[str]]:
    """The texts to link, and more flags for them."""
    root = distributions.folder("cmsisdsp")
    paths = [name.split("/") for name in PROGRAMS[program.name]]
    library = [
        (root / "Source" / f"{group}Functions" / f"arm_{name}_f32.c").read_text() for group, name in paths
    ]
    step = program.c(f"#define RUN_{program.name}\n{c.source('firmware/cmsis.c')}")
    return [step, *library], [
        f"-I{root / 'Include'}",
        f"-I{root / 'PrivateInclude'}",
        "-D__GNUC_PYTHON__",
        "-DARM_MATH_LOOPUNROLL",
    ]
