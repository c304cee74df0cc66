// Functions whose names are hard to find. It is compiled twice, as two source files.
#define APART __attribute__((noinline))
static volatile int sink;
APART static void twice_defined() { sink = SOURCE; }

#if SOURCE == 1
void other_file() { twice_defined(); }
#else
void other_file();

namespace audio {
APART void mix(int level) { sink = level; }
APART void mix(const char *name, double) { sink = *name; }
template <typename T> APART T scale(T value) { return value * sink; }
struct Track {
    APART Track() { sink = 4; }
    APART virtual ~Track() { sink = 5; }
    APART int length() const { return sink + 6; }
    APART int operator()(int at) { return sink + at; }
};
}

APART static int cloned(int factor, int value) { return value * factor + sink; }
static inline void folded() { sink = 7; }

int main(int count, char **) {
    audio::Track *track = new audio::Track;
    audio::mix(count), audio::mix("left", count), twice_defined(), other_file(), folded();
    sink = audio::scale(count) + track->length() + (*track)(count) + cloned(3, count);
    delete track;
}
#endif
