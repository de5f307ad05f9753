#include <stdbool.h>
#include <stdio.h>

bool square(const float matrix[4], float result[4]);
#if defined(TWO_LIBRARIES)
bool other_square(const float matrix[4], float result[4]);
#else
#define other_square square
#endif

int main(void) {
    float matrix[4] = {1, 2, 3, 4}, between[4];
    if (!square(matrix, between) || !other_square(between, matrix)) return 1;
    printf("%g %g %g %g\n", matrix[0], matrix[1], matrix[2], matrix[3]);
    return 0;
}
