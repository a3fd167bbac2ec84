#include "tests/unit/unit.h"

#include <fcntl.h>

#include "util/files.h"
#include "util/text.h"

void assert_contains(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" does not contain \"%s\"", text, part);
}

/* A linear congruential generator with Knuth's constants; only its high bits are good. */
static uint32_t random_u32(void)
{
	static uint64_t current;
	static bool seeded;
	const char *seed = seeded ? NULL : getenv("ESQ_TEST_SEED");

	if (seed && !parse_uint(seed, 0, UINT64_MAX, &current))
		fail_msg("ESQ_TEST_SEED is not a number");
	seeded = true;
	current = current * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (uint32_t)(current >> 32);
}

uint64_t random_u64(void)
{
	uint64_t high = random_u32();

	return high << 32 | random_u32();
}

size_t random_below(size_t limit)
{
	return limit ? random_u64() % limit : 0;
}

void random_fill(void *data, size_t len)
{
	for (size_t i = 0; i < len; i++)
		((uint8_t *)data)[i] = (uint8_t)(random_u32() >> 24);
}

void random_mutate(struct buf *data)
{
	for (size_t edits = 1 + random_below(3); edits > 0; edits--) {
		size_t at = random_below(data->len + 1);
		size_t removed = at < data->len ? random_below(2) : 0;
		struct buf edited = { 0 };

		buf_add(&edited, buf_str(data), at);
		if (!removed || random_below(2))
			buf_add_byte(&edited, data->len && random_below(2)
						      ? data->data[random_below(data->len)]
						      : (uint8_t)random_below(256));
		buf_add(&edited, buf_str(data) + at + removed, data->len - at - removed);
		buf_release(data);
		*data = edited;
	}
}

static int first_dir = -1;

int temp_dir_enter(void **state)
{
	const char *parent = getenv("TMPDIR");
	char *dir = path_join(parent ? parent : "/tmp", "esq-unit-XXXXXX");

	*state = dir;
	first_dir = open(".", O_RDONLY | O_CLOEXEC);
	return mkdtemp(dir) ? chdir(dir) : -1;
}

int temp_dir_leave(void **state)
{
	AUTO(free) char *dir = *state;
	AUTO(close) int back = take_fd(&first_dir);
	struct err err;

	return fchdir(back) == 0 && remove_tree(dir, &err) ? 0 : -1;
}
