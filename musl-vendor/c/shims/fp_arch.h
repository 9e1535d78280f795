/* Programs cannot read the exception flags, so nothing is computed just to raise one. */
#define fp_force_evalf(x) ((void)0)
#define fp_force_eval(x) ((void)0)
#define fp_force_evall(x) ((void)0)
