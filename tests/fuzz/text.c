/* The parsers and encoders of util/text.h, and the decoding of text files. */
#include "tests/fuzz/fuzz.h"

#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

static void check_utf8(const uint8_t *data, size_t size)
{
	AUTO(buf_release) struct buf lossy = { 0 };
	AUTO(buf_release) struct buf printable = { 0 };

	utf8_add_lossy(&lossy, data, size);
	assert(utf8_valid(lossy.data, lossy.len));
	assert(utf8_valid(data, size) ==
	       (lossy.len == size && memcmp(buf_str(&lossy), data, size) == 0));
	text_add_printable(&printable, data, size);
	assert(utf8_valid(printable.data, printable.len));
	assert(strcspn(buf_str(&printable), "\033\r\a\b") == printable.len);
}

static void check_base64(const uint8_t *data, size_t size)
{
	AUTO(buf_release) struct buf bytes = { 0 };
	AUTO(buf_release) struct buf text = { 0 };

	if (!base64_decode(&bytes, (const char *)data, size))
		return;
	base64_encode(&text, bytes.data, bytes.len);
	assert(text.len == size && memcmp(text.data, data, size) == 0);
}

static void check_words(const char *text)
{
	uint64_t number;
	int64_t ms;

	assert(!parse_uint(text, 3, 1000, &number) || number == strtoull(text, NULL, 10));
	assert(!parse_size_mib(text, &number) || number < UINT64_C(1) << 51);
	assert(!parse_seconds(text, &ms) || ms > 0);
	nearest_word(text, STRINGS("exec", "checkpoint"));
}

static void check_text_file(const uint8_t *data, size_t size)
{
	AUTO(close) int fd = os_memory_file();
	AUTO(free) char *path = xasprintf("/dev/fd/%d", fd);
	AUTO(buf_release) struct buf text = { 0 };
	struct err err;

	pwrite_all(fd, data, size, 0);
	if (read_text_file(path, size, &text, &err))
		assert(!utf8_valid(data, size) || utf8_valid(text.data, text.len));
	else
		assert(err.kind == ERR_INVALID);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup((const char *)data, size);
	struct err err;

	check_utf8(data, size);
	check_base64(data, size);
	check_words(text);
	check_text_file(data, size);
	err_detail(&err, (const char *)data, size);
	assert(utf8_valid(err.detail, strlen(err.detail)));
	return 0;
}
