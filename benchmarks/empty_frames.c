/* Writes 60 spans a second and does nothing else, until it is stopped. */
#include "../client/perfboard/markers/perfboard.h"

#include <unistd.h>

int main(void) {
    for (;;) {
        PERFBOARD_SCOPE("frame");
        usleep(16600);
    }
}
