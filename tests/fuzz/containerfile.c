/* An accepted plan has its stages in order, absolute paths, and sources that cannot climb. */
#include "image/containerfile/plan.h"
#include "mux/pack/patterns.h"
#include "tests/fuzz/fuzz.h"
#include "util/text.h"

static bool describe(struct build_stage *stage, void *context, struct err *err)
{
	(void)context;
	(void)err;
	assert(*stage->image);
	return true;
}

static void check_input(const struct build_stage *stage, const struct build_input *input)
{
	assert(!input->from || input->from->index < stage->index);
	assert(!input->target || (input->target[0] == '/' && input->target[1]));
	for (size_t i = 0; i < input->sources.count; i++) {
		const char *source = input->sources.items[i];

		if (source_is_url(source))
			continue;
		assert(!strstr(source, "/../") && !has_suffix(source, "/.."));
		assert(patterns_judge(&input->excluded, source) == VERDICT_IN ||
		       input->excluded.count);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(containerfile_release) struct containerfile file = { 0 };
	AUTO(build_plan_release) struct build_plan plan = { 0 };
	const struct strlist none = { 0 };
	const struct plan_request request = { &file, &none, NULL, arch_host(), describe };
	struct err err;

	if (!containerfile_parse(&file, size ? (const char *)data : "", size, "f", &err) ||
	    !build_plan_make(&plan, &request, &err))
		return 0;
	for (size_t i = 0; i < plan.count; i++) {
		const struct build_stage *stage = plan.stages[i];

		assert(stage->image ? !stage->count : stage->parent->index < i);
		for (size_t j = 0; j < stage->count; j++) {
			const struct build_step *step = &stage->steps[j];

			assert(*step->path == '/');
			assert(step->argv.count || step->instruction->kind != INSTRUCTION_RUN);
			for (size_t k = 0; k < step->input_count; k++)
				check_input(stage, &step->inputs[k]);
		}
	}
	return 0;
}
