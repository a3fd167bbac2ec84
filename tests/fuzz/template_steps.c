/* An SDK's steps as JSON, or else a template's name. */
#include "tests/fuzz/fuzz.h"
#include "tests/unit/template_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) char *text = xstrndup(size ? (const char *)data : "", size);
	AUTO(cJSON_Delete) cJSON *steps = json_parse(text, strlen(text), &(struct err){ 0 });
	AUTO(template_recipe_release) struct template_recipe recipe = { 0 };
	AUTO(build_plan_release) struct build_plan plan = { 0 };

	if (steps)
		plan_template(steps, &recipe, &plan);
	else
		check_template_name(text);
	return 0;
}
