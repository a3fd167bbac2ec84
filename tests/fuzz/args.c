/* Command lines against the real table, with spaces between the words. Nothing is run. */
#include "tests/fuzz/fuzz.h"

#include "cmd/cli/command.h"
#include "util/strlist.h"
#include "util/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *line = xstrndup((const char *)data, size);
	AUTO(strlist_release) struct strlist words = { 0 };
	AUTO(args_release) struct args args = { 0 };
	struct err err;

	for (char *rest = line; rest;)
		strlist_add(&words, strsep(&rest, " \n"));
	if (!args_parse(&args, &esq_command, strlist_vector(&words), &err)) {
		assert(err.kind == ERR_USAGE && *err.hint);
		return 0;
	}
	assert(!args.operands[args.operand_count]);
	assert(!args.rest || args.command->takes_rest);
	for (size_t i = 0; i < args.given_count; i++)
		assert(!args.given[i].opt->value == !args.given[i].value);
	return 0;
}
