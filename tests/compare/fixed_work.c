/* A fixed amount of work: 40 % in decode(), 25 % in filter(), 15 % in encode(), and 20 % spread
 * over 200 small functions. Usage: fixed_work ROUNDS [PERCENT], where decode() does PERCENT more. */
#include <stdlib.h>

#define FRAME __attribute__((noinline))
static volatile unsigned long sink;

/* Each step waits for the one before, so the speed depends little on code layout.
 * The volatile count makes each function keep a frame, so that its caller is on the stack. */
#define WORK(steps) \
    volatile long count = (steps); \
    unsigned long x = sink; \
    for (long i = count; i > 0; i--) x = x * x + 1; \
    sink = x

#define TEN(F, p) F(p##0) F(p##1) F(p##2) F(p##3) F(p##4) F(p##5) F(p##6) F(p##7) F(p##8) F(p##9)
#define FIFTY(F, p) TEN(F, p##0) TEN(F, p##1) TEN(F, p##2) TEN(F, p##3) TEN(F, p##4)
#define ALL_SMALL(F) FIFTY(F, small_a) FIFTY(F, small_b) FIFTY(F, small_c) FIFTY(F, small_d)
#define DEFINE(name) FRAME void name(void) { WORK(1000); }
#define CALL(name) name();

ALL_SMALL(DEFINE)
FRAME void decode(int percent_more) { WORK(4000L * (100 + percent_more)); }
FRAME void filter(void) { WORK(250000); }
FRAME void encode(void) { WORK(150000); }
FRAME void tidy(void) { ALL_SMALL(CALL) sink++; }

int main(int argc, char **argv) {
    int percent_more = argc > 2 ? atoi(argv[2]) : 0;
    for (int rounds = argc > 1 ? atoi(argv[1]) : 100; rounds > 0; rounds--) {
        decode(percent_more);
        filter();
        encode();
        tidy();
    }
    return 0;
}
