/* A plan that is accepted has absolute paths and something to do in each step. */
#include "image/containerfile/plan.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(containerfile_release) struct containerfile file = { 0 };
	AUTO(build_plan_release) struct build_plan plan = { 0 };
	const struct strlist none = { 0 };
	struct err err;

	if (!containerfile_parse(&file, size ? (const char *)data : "", size, "f", &err) ||
	    !build_plan_make(&plan, &file, &none, &none, &err))
		return 0;
	AUTO(free) char *base = build_plan_base(&file, &none, &err);

	assert(base && *base);
	for (size_t i = 0; i < plan.count; i++) {
		const struct build_step *step = &plan.steps[i];

		assert(*step->path == '/');
		assert(step->words.count || step->instruction->kind == INSTRUCTION_WORKDIR);
	}
	return 0;
}
