/* Prints a plan's advice. */
#include "cubemm.h"
#include <stdio.h>

int main(void) {
    const cubemm_tensor square = cubemm_row_major(NULL, CUBEMM_F32, 64, 64);
    cubemm_plan plan;
    if (cubemm_plan_gemm(&plan, 1, square, square, 0, square, NULL)) return 1;
    printf("%s\n", plan.advice ? plan.advice : "none");
    return 0;
}
