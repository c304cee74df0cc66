/* Functions that are hard to probe. Build with -O2 -pthread. Each argument names a scene to play:
 *
 *   recursion  `descend` is called 6 times, each within the last, and the innermost sleeps 2 ms
 *   tail       `relay` is called 3 times, and leaves by a tail call for a sleep of 2 ms
 *   pointer    `relay` is called through a pointer, every 2 ms until its input closes
 *   jump       `leap` is called 10 times, and leaves by longjmp from every other call
 *   cold       `rarely` is called 4 times, and once returns from its cold part after 2 ms
 *   loop       `count_down` is called twice, and loops through its first instruction
 *   family     `tick` is called 5 times each by a thread, a child, a grandchild and then their parents
 *   steady     `tick` is called every 2 ms until its input closes
 *   hot        `tiny` is called 20 million times, and then `tick` once
 *   spike      `pause_for` is called every 2 ms until its input closes, and every 50th takes 30 ms */
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile int sink;
static jmp_buf landing;

static inline __attribute__((always_inline)) void folded(void) { sink += 3; }
APART void tiny(void) { sink++; }
APART void tick(void) { usleep(100), folded(); }
APART void pause_for(int us) { usleep(us), sink++; }
APART void descend(int depth) { depth ? descend(depth - 1) : pause_for(2000), sink++; }
APART int relay(int us) { return usleep(us); }
APART void leap(int number) { if (number % 2 == 0) longjmp(landing, 1); }
APART void count_down(volatile int *left) { while (--*left) {} }
APART __attribute__((cold)) void complain(void) { usleep(2000); }

APART int rarely(int number) {
    if (number != 2) return sink;
    complain();
    return sink + 7;
}

static void *ticks(void *unused) {
    for (int i = 0; i < 5; i++) tick();
    return unused;
}

static void family(int generations) {
    if (generations && fork() == 0) family(generations - 1), _exit(0);
    wait(NULL);
    ticks(NULL);
}

static int is_wanted(void) { return poll(&(struct pollfd){0, POLLIN}, 1, 2) == 0; }

APART static void play(const char *scene) {
    int (*volatile pointer)(int) = relay;
    pthread_t thread;
    if (!strcmp(scene, "recursion")) descend(5);
    if (!strcmp(scene, "tail")) for (int i = 0; i < 3; i++) sink += relay(2000);
    if (!strcmp(scene, "pointer")) while (is_wanted()) sink += pointer(2000);
    if (!strcmp(scene, "jump"))
        for (volatile int i = 0; i < 10; i++) if (!setjmp(landing)) leap(i);
    if (!strcmp(scene, "cold")) for (int i = 0; i < 4; i++) rarely(i);
    if (!strcmp(scene, "loop")) for (int i = 0; i < 2; i++) count_down(&(int){9});
    if (!strcmp(scene, "family"))
        pthread_create(&thread, NULL, ticks, NULL), pthread_join(thread, NULL), family(2);
    if (!strcmp(scene, "steady")) while (is_wanted()) tick();
    if (!strcmp(scene, "hot")) { for (int i = 0; i < 20000000; i++) tiny(); tick(); }
    if (!strcmp(scene, "spike")) for (int i = 1; is_wanted(); i++) pause_for(i % 50 ? 1 : 30000);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) play(argv[i]);
    puts("done");
}
