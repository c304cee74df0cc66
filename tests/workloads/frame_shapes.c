/* Functions with every shape of frame and of control flow. It is compiled, and never run. */
#include <alloca.h>
#include <stdarg.h>
#include <stdlib.h>

extern int work(int), fill(void *, int), many(int, int, int, int, int, int);
extern double real(double);
extern volatile int sink;
struct wide { int words[6]; };

int leaf(int a, int b) { return a * b + (a >> 3); }
int calls(int a) { return work(a) + work(a + 1) * a; }
int stack_arguments(int a) { return many(a, 1, 2, 3, 4, work(a)) + 1; }
int by_value(int a, struct wide value) { return fill(&value, a) + 1; }
int early_return(int *a) { return a && *a ? work(*a) + work(a[1]) : 0; }
int tail(int a) { return work(a + 1); }
int tail_after_frame(int a) { return work(work(a) + a); }
int tail_by_pointer(int (*next)(int), int a) { return next(work(a)); }
int only_tail_by_pointer(int (*next)(int), int a) { return next(a + 1); }

int busy_leaf(const int *a, int n) {
    int b = 1, c = 2, d = 3, e = 4, f = 5, g = 6, h = 7, i = 8, j = 9, k = 10;
    while (n--) b += *a++, c ^= b, d += c, e ^= d, f += e, g ^= f, h += g, i ^= h, j += i, k ^= j;
    return b + c + d + e + f + g + h + i + j + k;
}

int dynamic(int n) { return fill(alloca(n), n) + work(n); }

int dynamic_in_loop(int n) {
    int sum = 0;
    while (work(n)) {
        char row[n++];
        sum += fill(row, n);
    }
    return sum;
}

int aligned(int n) { _Alignas(64) char row[64]; return fill(row, n) + 1; }
int large(int n) { char row[3000]; return fill(row, n) + 1; }
int huge(int n) { char row[70001]; return fill(row, n) + 1; }

int variadic(int n, ...) {
    va_list rest;
    va_start(rest, n);
    int sum = 0;
    while (n--) sum += work(va_arg(rest, int));
    va_end(rest);
    return sum;
}

double floats(double a, double b) { return real(a) * b + real(b * 1.2345) * a + 9.87654321; }

int choose(int a, int b) {
    switch (a) {
    case 0: return work(b) + 1;
    case 1: return b * 77;
    case 2: b = work(b); /* fall through */
    case 3: return work(b) ^ b;
    case 4: abort();
    case 5: return work(7);
    case 7: return fill(&b, 4) + b;
    default: return -1;
    }
}

int interpret(const unsigned char *code) {
    static const void *const steps[] = {&&add, &&call, &&end};
    int value = 0;
    goto *steps[*code++];
add: value += *code++; goto *steps[*code++];
call: value = work(value); goto *steps[*code++];
end: return value;
}

int checked(int a) { if (work(a) < 0) abort(); if (work(a + 1) == 123456789) exit(a); return a; }
int checked_leaf(int a) { if (a < 0) abort(); return a + 1; }
_Noreturn void fail(int a) { char text[40]; fill(text, a); exit(work(a)); }
int after_fail(int a) { return work(a) + 2; }
_Noreturn void fail_variadic(int a, ...) { va_list rest; va_start(rest, a); exit(fill(&rest, a)); }
void endless(int a) { char row[24]; for (;;) if (fill(row, a)) a = work(a); }
void endless_leaf(void) { for (;;) sink++; }
void endless_dynamic(int n) { for (char *row = alloca(n);;) fill(row, n); }
int trapping(int a) { if (work(a)) __builtin_trap(); return a; }
