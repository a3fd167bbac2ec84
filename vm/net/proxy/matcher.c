/*
 * Comparing at every place without stopping at the first difference would be too slow, so a sieve
 * comes first: shift-or, which has no branch on what it reads. Every stride bytes it hashes a gram,
 * and it passes a place only if all the hashes agree with the last WINDOW grams of a spelling. They
 * are at least MIN_SAMPLES, or all of a short spelling, so they cannot be guessed one at a time.
 */
#include "vm/net/proxy/matcher.h"

#include <sodium.h>
#include <string.h>
#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "vm/net/proxy/spellings.h"

#define GRAM 4
#define WINDOW 64
#define MIN_SAMPLES 8
#define MIN_REACH 256
#define STEPS_PER_BLOCK 256
#define LANES 4

/* A word for each spelling. A bit is 0 while the window agrees up to that place in it. */
struct lanes {
	uint64_t __attribute__((vector_size(16))) low, high;
};

struct sieve {
	struct lanes by_hash[256], start;
	char *const *spellings;
	size_t count, stride;
};

struct matcher {
	struct strlist spellings;
	struct sieve *sieves;
	size_t sieve_count, reach;
};

static void flip_bits(struct lanes *lanes, size_t lane, uint64_t bits)
{
	if (lane < 2)
		lanes->low[lane] ^= bits;
	else
		lanes->high[lane - 2] ^= bits;
}

/* Of the gram that ends here, and the same in either case. */
static uint8_t hash_before(const void *end)
{
	uint32_t gram;

	memcpy(&gram, (const char *)end - GRAM, GRAM);
	return (uint8_t)(((gram | 0x20202020U) * 0x9e3779b1U) >> 24);
}

/* 0 for a spelling that is too short to sift. */
static size_t window_of(const char *spelling)
{
	return MIN(MAX(strlen(spelling) + 1, GRAM) - GRAM, WINDOW);
}

/* A window ends at the top bit. The bits below a short one agree with anything. */
static void fill_sieve(struct sieve *sieve)
{
	size_t windows[LANES] = { 0 };

	sieve->stride = WINDOW / MIN_SAMPLES;
	for (size_t lane = 0; lane < LANES; lane++) {
		if (lane < sieve->count)
			windows[lane] = window_of(sieve->spellings[lane]);

		size_t window = windows[lane] ? windows[lane] : WINDOW;

		flip_bits(&sieve->start, lane, UINT64_MAX << (WINDOW - window));
		sieve->stride = MIN(sieve->stride, MAX(window / MIN_SAMPLES, 1));
	}
	for (size_t hash = 0; hash < ARRAY_SIZE(sieve->by_hash); hash++)
		sieve->by_hash[hash] = sieve->start;
	for (size_t lane = 0; lane < sieve->count; lane++) {
		const char *end = strchr(sieve->spellings[lane], '\0');

		for (size_t back = 0; back < windows[lane]; back++)
			flip_bits(&sieve->by_hash[hash_before(end - back)], lane,
				  UINT64_C(1) << (WINDOW - 1 - back));
	}
}

struct matcher *matcher_new(const struct strlist *secrets)
{
	struct matcher *matcher = xcalloc(1, sizeof(*matcher));
	struct strlist *spellings = &matcher->spellings;

	for (size_t i = 0; i < secrets->count; i++) {
		spellings_add(secrets->items[i], spellings);
		while (matcher->reach <= SPELLING_GROWTH * strlen(secrets->items[i]))
			matcher->reach = MAX(2 * matcher->reach, MIN_REACH);
	}
	matcher->sieve_count = (spellings->count + LANES - 1) / LANES;
	matcher->sieves = xcalloc(matcher->sieve_count, sizeof(*matcher->sieves));
	for (size_t i = 0; i < matcher->sieve_count; i++) {
		matcher->sieves[i].spellings = spellings->items + i * LANES;
		matcher->sieves[i].count = MIN(LANES, spellings->count - i * LANES);
		fill_sieve(&matcher->sieves[i]);
	}
	return matcher;
}

void matcher_free(struct matcher *matcher)
{
	sodium_memzero(matcher->sieves, matcher->sieve_count * sizeof(*matcher->sieves));
	free(matcher->sieves);
	secrets_release(&matcher->spellings);
	free(matcher);
}

size_t matcher_reach(const struct matcher *matcher)
{
	return matcher->reach;
}

struct search {
	const unsigned char *data;
	size_t len;
	unsigned char compared_bits;
	struct buf matches;
};

static bool is_at(const struct search *search, size_t start, const char *spelling, size_t len)
{
	unsigned char difference = 0;

	for (size_t i = 0; i < len; i++)
		difference |= search->data[start + i] ^ (unsigned char)spelling[i];
	return !(difference & search->compared_bits);
}

static void compare_ends(struct search *search, const char *spelling, size_t first, size_t last)
{
	size_t len = strlen(spelling);

	for (size_t end = MAX(first, len); end <= MIN(last, search->len); end++)
		if (is_at(search, end - len, spelling, len))
			buf_add(&search->matches, &(struct match){ end - len, end },
				sizeof(struct match));
}

/* Takes the grams that end at `end` and after it. Returns the AND of all the states on the way. */
static struct lanes take_steps(const struct sieve *sieve, const unsigned char *end, size_t steps,
			       struct lanes *last)
{
	const size_t stride = sieve->stride;
	struct lanes state = *last, all = sieve->start;

	for (size_t i = 0; i < steps; i++) {
		const struct lanes *differing = &sieve->by_hash[hash_before(end + i * stride)];

		state.low = (state.low << stride) | differing->low;
		state.high = (state.high << stride) | differing->high;
		all.low &= state.low;
		all.high &= state.high;
	}
	*last = state;
	return all;
}

#ifdef __x86_64__
/* The same with all lanes in one register. */
__attribute__((target("avx2"))) static struct lanes take_avx2_steps(const struct sieve *sieve,
								    const unsigned char *end,
								    size_t steps,
								    struct lanes *last)
{
	const size_t stride = sieve->stride;
	const __m256i shift = _mm256_set1_epi64x((long long)stride);
	__m256i state = _mm256_loadu_si256((void *)last), all = _mm256_set1_epi8(-1);
	struct lanes result;

#pragma GCC unroll 4
	for (size_t i = 0; i < steps; i++) {
		const void *differing = &sieve->by_hash[hash_before(end + i * stride)];

		state = _mm256_sllv_epi64(state, shift) | _mm256_loadu_si256(differing);
		all &= state;
	}
	_mm256_storeu_si256((void *)last, state);
	_mm256_storeu_si256((void *)&result, all);
	return result;
}
#else
#define take_avx2_steps take_steps
#endif

static void sift(const struct sieve *sieve, struct search *search)
{
	const size_t stride = sieve->stride;
	const bool has_avx2 = sodium_runtime_has_avx2();
	struct lanes state = sieve->start;

	for (size_t end = GRAM - 1 + stride; end <= search->len;) {
		size_t first = end, steps = MIN((search->len - end) / stride + 1, STEPS_PER_BLOCK);
		struct lanes all =
			has_avx2 ? take_avx2_steps(sieve, search->data + end, steps, &state)
				 : take_steps(sieve, search->data + end, steps, &state);

		end += steps * stride;

		/* Each of the top stride bits stands for a match that ends at or just after a gram.
		 */
		const uint64_t words[LANES] = { all.low[0], all.low[1], all.high[0], all.high[1] };

		for (size_t lane = 0; lane < LANES; lane++)
			if (~words[lane] >> (WINDOW - stride))
				compare_ends(search, sieve->spellings[lane], first, end - 1);
	}
}

static void run_search(const struct matcher *matcher, struct search *search)
{
	for (size_t i = 0; i < matcher->sieve_count; i++)
		sift(&matcher->sieves[i], search);
	for (size_t i = 0; i < matcher->spellings.count; i++)
		if (!window_of(matcher->spellings.items[i]))
			compare_ends(search, matcher->spellings.items[i], 0, search->len);
}

static int compare_matches(const void *one, const void *other)
{
	const struct match *a = one, *b = other;

	if (a->start != b->start)
		return a->start < b->start ? -1 : 1;
	return (a->end < b->end) - (a->end > b->end);
}

struct match *matcher_find(const struct matcher *matcher, const char *data, size_t len,
			   size_t *count)
{
	struct search search = { (const unsigned char *)data, len, 0xff };

	run_search(matcher, &search);
	*count = search.matches.len / sizeof(struct match);
	if (!*count)
		return NULL;

	void *matches = buf_detach(&search.matches);

	qsort(matches, *count, sizeof(struct match), compare_matches);
	return matches;
}

bool matcher_occurs_in(const struct matcher *matcher, const char *text)
{
	struct search search = { (const unsigned char *)text, strlen(text), 0xff ^ 'a' ^ 'A' };

	run_search(matcher, &search);

	bool found = search.matches.len > 0;

	buf_release(&search.matches);
	return found;
}

void secrets_release(struct strlist *secrets)
{
	for (size_t i = 0; i < secrets->count; i++)
		sodium_memzero(secrets->items[i], strlen(secrets->items[i]));
	strlist_release(secrets);
}
