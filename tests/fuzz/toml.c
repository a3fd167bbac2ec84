/* A refusal names a line, and every string survives being quoted and read again. */
#include "tests/fuzz/fuzz.h"

#include "util/text.h"
#include "util/toml.h"

static void check_strings(const struct toml *value)
{
	AUTO(buf_release) struct buf line = { 0 };
	struct err err;

	for (const struct toml *child = value->first; child; child = child->next)
		check_strings(child);
	if (value->type != TOML_STRING)
		return;
	buf_add_str(&line, "key = ");
	toml_add_quoted(&line, value->text);

	AUTO(toml_free) struct toml *again = toml_parse(line.data, line.len, "again", &err);

	assert(again && streq(again->first->text, value->text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct err err;
	AUTO(toml_free) struct toml *root = toml_parse((const char *)data, size, "file", &err);

	if (root)
		check_strings(root);
	else
		assert(err.kind == ERR_INVALID && skip_prefix(err.message, "file:"));
	return 0;
}
