/* The program that a macro RUN_name chooses, as calls of CMSIS-DSP. */
#include "arm_math.h"

#define MATRIX(data, rows, columns) (&(arm_matrix_instance_f32){rows, columns, (float *)(data)})

#if defined RUN_dense_covariance
float out[10];

void step(void) {
    float transposed[10][10], left[10][10];
    arm_mat_trans_f32(MATRIX(F, 10, 10), MATRIX(transposed, 10, 10));
    arm_mat_mult_f32(MATRIX(F, 10, 10), MATRIX(P, 10, 10), MATRIX(left, 10, 10));
    arm_mat_mult_f32(MATRIX(left, 10, 10), MATRIX(transposed, 10, 10), MATRIX(P, 10, 10));
    arm_mat_add_f32(MATRIX(P, 10, 10), MATRIX(Q, 10, 10), MATRIX(P, 10, 10));
    EACH(i, 10) out[i] = P[i][i];
}

#elif defined RUN_cholesky
float out[8];

void step(void) {
    static float lower[8][8];
    float upper[8][8], half[8];
    arm_mat_cholesky_f32(MATRIX(A, 8, 8), MATRIX(lower, 8, 8));
    arm_mat_trans_f32(MATRIX(lower, 8, 8), MATRIX(upper, 8, 8));
    arm_mat_solve_lower_triangular_f32(MATRIX(lower, 8, 8), MATRIX(b, 8, 1), MATRIX(half, 8, 1));
    arm_mat_solve_upper_triangular_f32(MATRIX(upper, 8, 8), MATRIX(half, 8, 1), MATRIX(out, 8, 1));
}

#elif defined RUN_biquads
float out[32];

void step(void) {
    static const arm_biquad_cascade_df2T_instance_f32 filter = {4, delays[0], sections[0]};
    arm_biquad_cascade_df2T_f32(&filter, samples, out, 32);
}

#elif defined RUN_fir
float out[32];

/* The second step, which is the one that counts, finds its history in the filter's own state. */
void step(void) {
    static float line[63];
    static const arm_fir_instance_f32 filter = {32, line, taps};
    arm_fir_f32(&filter, samples, out, 32);
}

#elif defined RUN_network
float out[4];

static void layer(const void *weights, const float *bias, const float *given, float *result, int rows, int columns) {
    arm_mat_vec_mult_f32(MATRIX(weights, rows, columns), given, result);
    arm_add_f32(result, bias, result, rows);
}

void step(void) {
    float first[48], second[32];
    layer(W1, b1, x, first, 48, 18);
    arm_clip_f32(first, first, 0, INFINITY, 48);
    layer(W2, b2, first, second, 32, 48);
    arm_clip_f32(second, second, 0, INFINITY, 32);
    layer(W3, b3, second, out, 4, 32);
}
#endif
