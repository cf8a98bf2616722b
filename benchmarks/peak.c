/* Prints one core's peak float32 GFLOP/s: multiply-adds in registers, with enough sums to hide their latency. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX2__)
#define BYTES 32
#else
#define BYTES 16
#endif
#ifdef __aarch64__
#define SUMS 24
#else
#define SUMS 12
#endif
#define ROUNDS 20000000
typedef float vec __attribute__((vector_size(BYTES)));

int main(int count, char **words) {
    vec zero = {0}, a = zero + 0.5f * count, b = zero + (float)count, total = zero;
    double best = 1e9;
    for (int attempt = 0; attempt < 10; attempt++) {
        vec sums[SUMS];
        for (int i = 0; i < SUMS; i++) sums[i] = zero + (float)(i + attempt);
        clock_t start = clock();
        for (int round = 0; round < ROUNDS; round++)
            for (int i = 0; i < SUMS; i++) sums[i] = sums[i] * a + b;
        for (int i = 0; i < SUMS; i++) total += sums[i];
        double seconds = (double)(clock() - start) / CLOCKS_PER_SEC;
        if (seconds < best) best = seconds;
    }
    printf("%.1f\n", 2e-9 * ROUNDS * SUMS * (BYTES / 4) / best);
    return total[0] < 0;
}
