/* What holds for any name of a template and any steps. For unit tests and fuzzing. */
#ifndef ESQ_TESTS_TEMPLATE_RULES_H
#define ESQ_TESTS_TEMPLATE_RULES_H

#include <assert.h>
#include <strings.h>

#include "image/containerfile/plan.h"
#include "serve/gateway/templates/names.h"
#include "serve/gateway/templates/recipe.h"
#include "util/text.h"

/* Returns whether it was taken. */
static inline bool check_template_name(const char *text)
{
	struct template_name name;

	if (!template_name_parse(text, &name, &(struct err){ 0 }))
		return false;

	AUTO(free) char *again = xasprintf("%s%s%s", name.name, *name.tag ? ":" : "", name.tag);

	assert(strcasecmp(again, text) == 0 && !strchr(name.tag, '/') && !strchr(name.tag, ':'));
	assert(*name.name && !strchr("./-", *name.name) && !strstr(name.name, "/."));
	assert(strchr(name.name, '/') == strrchr(name.name, '/'));
	return true;
}

static inline bool describe_only_base(struct build_stage *stage, void *context, struct err *err)
{
	(void)context;
	(void)err;
	assert(streq(stage->image, "the base"));
	return true;
}

/* Whatever the steps say, there is one stage, and each COPY reads only its own upload. */
static inline bool plan_template(const cJSON *steps, struct template_recipe *recipe,
				 struct build_plan *plan)
{
	AUTO(strlist_release) struct strlist arguments = { 0 };
	const struct plan_request request = { &recipe->file, &arguments, NULL, arch_host(),
					      describe_only_base };
	struct err err;

	strlist_add(&arguments, "BASE_IMAGE=the base");
	template_recipe_begin(recipe, TEMPLATE_USER, NULL);
	if (!template_recipe_add(recipe, steps, NULL, &err) ||
	    !build_plan_make(plan, &request, &err))
		return false;
	assert(plan->count == 2);

	const struct build_stage *stage = plan->stages[1];

	for (size_t i = 0; i < stage->count; i++) {
		const struct build_step *step = &stage->steps[i];
		AUTO(free) char *own = xasprintf("/%u", step->instruction->line);
		const struct build_input *input = step->inputs;

		assert(step->input_count == (step->instruction->kind == INSTRUCTION_COPY));
		assert(!input || (!input->from && input->sources.count == 1));

		const char *rest = input ? skip_prefix(input->sources.items[0], own) : "";

		assert(rest && (!*rest || *rest == '/') && !strstr(rest, "/../"));
	}
	return true;
}

#endif
