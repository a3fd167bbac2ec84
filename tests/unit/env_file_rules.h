/* What holds for any env file. For unit tests and fuzzing. */
#ifndef ESQ_TESTS_ENV_FILE_RULES_H
#define ESQ_TESTS_ENV_FILE_RULES_H

#include <assert.h>

#include "cmd/options/env_file.h"
#include "util/text.h"

/* Returns whether the file was taken. */
static inline bool check_env_file(const void *data, size_t size, bool is_exposed)
{
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(strlist_release) struct strlist lines = { 0 };
	struct err err;

	buf_add(&text, data, size);
	if (!parse_env_file(&lines, &text, "file", is_exposed, &err)) {
		assert(err.kind == ERR_INVALID && *err.hint);
		return false;
	}
	for (size_t i = 0; i < lines.count; i++) {
		const char *line = lines.items[i];
		size_t len = strcspn(line, "=");

		assert(is_variable_name(line, len) && (line[len] || !is_exposed));
		assert(!strpbrk(line, "\r\n") && memmem(data, size, line, strlen(line)));
		for (size_t other = 0; other < i; other++)
			assert(strcspn(lines.items[other], "=") != len ||
			       strncmp(lines.items[other], line, len) != 0);
	}
	return true;
}

#endif
