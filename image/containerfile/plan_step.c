/* What all kinds of step have in common. */
#include "image/containerfile/planner.h"

#include <limits.h>
#include <strings.h>

#include "util/files.h"
#include "util/text.h"

struct build_step *plan_add_step(const struct planning *planning)
{
	struct build_stage *stage = planning->stage;

	stage->steps = xreallocarray(stage->steps, stage->count + 1, sizeof(*stage->steps));
	stage->steps[stage->count] = (struct build_step){
		planning->instruction,
		xstrdup(stage->user),
		xstrdup(stage->cwd),
		xstrdup(""),
	};
	return &stage->steps[stage->count++];
}

struct build_input *plan_add_input(struct build_step *step)
{
	step->inputs = xreallocarray(step->inputs, step->input_count + 1, sizeof(*step->inputs));
	step->inputs[step->input_count] = (struct build_input){ 0 };
	return &step->inputs[step->input_count++];
}

static void input_release(struct build_input *input)
{
	strlist_release(&input->sources);
	strlist_release(&input->excluded);
	strlist_release(&input->documents);
	free(input->sha256);
	free(input->target);
	free(input->id);
	free(input->variable);
	free(input->size);
}

void build_step_release(struct build_step *step)
{
	for (size_t i = 0; i < step->input_count; i++)
		input_release(&step->inputs[i]);
	free(step->inputs);
	free(step->user);
	free(step->path);
	free(step->mode);
	strlist_release(&step->argv);
	strlist_release(&step->env);
}

bool plan_set(char **field, char *value)
{
	if (!value)
		return false;
	free(*field);
	*field = value;
	return true;
}

char *plan_flag(const struct planning *planning, const char *name, struct err *err)
{
	const char *text = strlist_get_env(&planning->instruction->flags, name);

	return containerfile_expand(text ? text : "", planning->scope, err);
}

bool plan_read_switch(const char *name, const char *text, bool *value, struct err *err)
{
	bool is_true = strcasecmp(text, "true") == 0 || streq(text, "1");

	if (*text)
		*value = is_true;
	return !*text || is_true || strcasecmp(text, "false") == 0 || streq(text, "0") ||
	       err_set(err, ERR_INVALID, "%s is true or false, not '%.60s'", name, text);
}

char *plan_path(const struct planning *planning, const char *given, struct err *err)
{
	AUTO(free) char *joined =
		xasprintf("%s/%s", *given == '/' ? "" : planning->stage->cwd, given);

	if (*given && strlen(joined) < PATH_MAX)
		return path_collapse(joined);
	err_set(err, ERR_INVALID, "its path is empty or too long");
	return NULL;
}

char *plan_pattern(const char *given)
{
	AUTO(free) char *rooted = xasprintf("/%s", given);
	char *tidy = path_collapse(rooted);

	if (streq(tidy, "/"))
		*tidy = '\0';
	return tidy;
}

bool plan_workdir(const struct planning *planning, struct err *err)
{
	AUTO(free) char *path =
		containerfile_expand(planning->instruction->text, planning->scope, err);
	char **cwd = &planning->stage->cwd;

	if (!path || !plan_set(cwd, plan_path(planning, path, err)))
		return false;
	planning->stage->has_cwd = true;
	return streq(*cwd, "/") || plan_set(&plan_add_step(planning)->path, xasprintf("%s/", *cwd));
}

bool source_is_git(const char *url)
{
	AUTO(free) char *bare = xstrndup(url, strcspn(url, "#?"));

	return (!skip_prefix(url, "http://") && !skip_prefix(url, "https://")) ||
	       has_suffix(bare, ".git");
}
