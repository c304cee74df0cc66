/* A program that is all its own code, for x86-64. Build it with -O0 -static -nostdlib. */
static volatile unsigned long sink;

void spin(void) {
    for (long i = 0; i < 50000000; i++) sink += i;
}

void _start(void) {
    spin();
    __asm__ volatile("syscall" : : "a"(60), "D"(0));
}
