/* Which stages a build needs, and their variables. */
#include "image/containerfile/planner.h"

#include <strings.h>

#include "util/text.h"

#define USUAL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define MAX_VARIABLES 1000

/* What a FROM says. */
struct heading {
	size_t from; /* which instruction it is */
	char *base, *name; /* the name may be NULL */
	struct build_stage *stage; /* NULL until it is planned */
};

struct planner {
	struct build_plan *plan;
	const struct plan_request *request;
	struct strlist globals; /* the ARGs before the first FROM */
	struct heading *headings;
	size_t count;
	const struct instruction *blamed; /* the innermost one that failed */
};

static void planner_release(struct planner *planner)
{
	strlist_release(&planner->globals);
	for (size_t i = 0; i < planner->count; i++) {
		free(planner->headings[i].base);
		free(planner->headings[i].name);
	}
	free(planner->headings);
}
#define auto_planner_release planner_release

static void stage_free(struct build_stage *stage)
{
	for (size_t i = 0; i < stage->count; i++)
		build_step_release(&stage->steps[i]);
	free(stage->steps);
	free(stage->image);
	free(stage->user);
	free(stage->cwd);
	strlist_release(&stage->env);
	strlist_release(&stage->variables);
	strlist_release(&stage->shell);
	free(stage);
}
DEFINE_AUTO(stage_free, struct build_stage *)

static struct build_stage *add_stage(struct build_plan *plan, struct build_stage *stage)
{
	plan->stages = xreallocarray(plan->stages, plan->count + 1, sizeof(struct build_stage *));
	stage->index = plan->count;
	return plan->stages[plan->count++] = stage;
}

static bool blame(struct planner *planner, const struct instruction *instruction)
{
	if (!planner->blamed)
		planner->blamed = instruction;
	return false;
}

static bool set_variable(struct strlist *variables, const char *assignment, struct err *err)
{
	size_t bytes = 0;

	if (*assignment == '=')
		return err_set(err, ERR_INVALID, "a variable needs a name");
	strlist_put_env(variables, assignment);
	for (size_t i = 0; i < variables->count; i++)
		bytes += strlen(variables->items[i]);
	return (bytes <= CONTAINERFILE_MAX_EXPANDED && variables->count <= MAX_VARIABLES) ||
	       err_set(err, ERR_INVALID, "there are more than %d variables, or %s of them",
		       MAX_VARIABLES, format_size(CONTAINERFILE_MAX_EXPANDED).text);
}

/* A value from the command line comes first, then the default, then one from before FROM. */
static bool declare(const struct planning *planning, char *word, struct err *err)
{
	struct planner *planner = planning->planner;
	const char *name = strsep(&word, "=");
	const char *value = strlist_get_env(planner->request->arguments, name);
	AUTO(free) char *usual =
		word && !value ? containerfile_expand(word, planning->scope, err) : NULL;

	if (value)
		strlist_add(&planner->plan->declared, name);
	else if (word && !usual)
		return false;
	else
		value = usual ? usual : strlist_get_env(&planner->globals, name);

	AUTO(free) char *assignment = value ? xasprintf("%s=%s", name, value) : NULL;

	return !value ||
	       set_variable(planning->stage ? &planning->stage->variables : &planner->globals,
			    assignment, err);
}

static bool plan_arg(const struct planning *planning, struct err *err)
{
	size_t count = 0;

	for (const char *at = planning->instruction->text; *at;) {
		AUTO(free) char *word = containerfile_take_word(&at, planning->scope.escape);

		if (++count > MAX_VARIABLES)
			return err_set(err, ERR_INVALID, "there are more than %d variables",
				       MAX_VARIABLES);
		if (!declare(planning, word, err))
			return false;
	}
	return true;
}

/* In the older form, ENV NAME VALUE, the value is the rest of the line. */
static bool plan_env(const struct planning *planning, struct err *err)
{
	const char *text = planning->instruction->text;
	AUTO(strlist_release) struct strlist words = { 0 };
	size_t len = strcspn(text, BLANKS "=");
	const char *rest = text + len + strspn(text + len, BLANKS);

	if (*rest && text[len] != '=') {
		AUTO(free) char *value = containerfile_expand(rest, planning->scope, err);

		if (!value)
			return false;
		strlist_printf(&words, "%.*s=%s", (int)len, text, value);
	} else if (!containerfile_split(text, planning->scope, &words, err)) {
		return false;
	}
	for (size_t i = 0; i < words.count; i++) {
		if (!strchr(words.items[i], '='))
			return err_set(err, ERR_INVALID, "write ENV NAME=VALUE, not '%.60s'",
				       words.items[i]);
		if (!set_variable(&planning->stage->variables, words.items[i], err))
			return false;
		strlist_put_env(&planning->stage->env, words.items[i]);
	}
	return true;
}

static bool plan_user(const struct planning *planning, struct err *err)
{
	return plan_set(&planning->stage->user,
			containerfile_expand(planning->instruction->text, planning->scope, err));
}

static bool plan_shell(const struct planning *planning, struct err *err)
{
	(void)err;
	strlist_release(&planning->stage->shell);
	strlist_add_all(&planning->stage->shell, strlist_vector(&planning->instruction->items));
	return true;
}

static bool pass_over(const struct planning *planning, struct err *err)
{
	(void)err;
	strlist_add(&planning->planner->plan->passed_over, planning->instruction->keyword);
	return true;
}

static const struct build_stage *image_stage(struct planner *planner, const char *name,
					     struct err *err)
{
	const struct plan_request *request = planner->request;
	struct build_plan *plan = planner->plan;

	for (size_t i = 0; i < plan->count; i++)
		if (plan->stages[i]->image && streq(plan->stages[i]->image, name))
			return plan->stages[i];

	struct build_stage *stage = add_stage(plan, xcalloc(1, sizeof(*stage)));

	stage->image = xstrdup(name);
	if (!request->describe(stage, request->context, err))
		return NULL;
	if (!stage->user)
		stage->user = xstrdup("");
	stage->has_cwd = stage->cwd;
	if (!stage->cwd)
		stage->cwd = xstrdup("/");
	strlist_add_all(&stage->shell, STRINGS("/bin/sh", "-c"));
	strlist_add(&stage->variables, USUAL_PATH);
	for (size_t i = 0; i < stage->env.count; i++)
		strlist_put_env(&stage->variables, stage->env.items[i]);
	return stage;
}

/* The last one of that name among those that begin before an instruction, or NULL. */
static struct heading *heading_named(const struct planner *planner, const char *name, size_t before)
{
	for (size_t i = planner->count; i--;) {
		struct heading *heading = &planner->headings[i];

		if (heading->from < before && heading->name && strcasecmp(heading->name, name) == 0)
			return heading;
	}
	return NULL;
}

static const struct build_stage *plan_stage(struct planner *planner, struct heading *heading,
					    struct err *err);

static const struct build_stage *find_stage(const struct planning *planning, const char *name,
					    struct err *err)
{
	struct planner *planner = planning->planner;
	struct heading *heading = heading_named(planner, name, planning->stage->from);
	uint64_t number;
	bool is_number = parse_uint(name, 0, UINT64_MAX, &number);

	if (is_number && number < planner->count &&
	    planner->headings[number].from < planning->stage->from)
		heading = &planner->headings[number];
	if (heading)
		return plan_stage(planner, heading, err);
	if (!is_number && !heading_named(planner, name, SIZE_MAX))
		return image_stage(planner, name, err);
	err_set(err, ERR_INVALID, "the stage '%.60s' does not come before this one", name);
	return NULL;
}

/* Plans either the ONBUILD instructions of the stage that begins at from, or the others. */
static bool plan_instructions(struct planner *planner, struct build_stage *stage, size_t from,
			      bool triggers, struct err *err)
{
	static bool (*const plans[])(const struct planning *, struct err *) = {
		[INSTRUCTION_ARG] = plan_arg,
		[INSTRUCTION_ENV] = plan_env,
		[INSTRUCTION_USER] = plan_user,
		[INSTRUCTION_WORKDIR] = plan_workdir,
		[INSTRUCTION_SHELL] = plan_shell,
		[INSTRUCTION_RUN] = plan_run,
		[INSTRUCTION_COPY] = plan_copy,
		[INSTRUCTION_ADD] = plan_copy,
		[INSTRUCTION_FOR_CONTAINERS] = pass_over,
	};
	const struct containerfile *file = planner->request->file;

	for (size_t i = from + 1; i < file->count && file->instructions[i].kind != INSTRUCTION_FROM;
	     i++) {
		const struct instruction *each = &file->instructions[i];
		const struct planning planning = {
			each, { &stage->variables, each->escape }, stage, find_stage, planner,
		};

		if (each->is_trigger == triggers && !plans[each->kind](&planning, err))
			return blame(planner, each);
	}
	return true;
}

static struct planning outside_stages(struct planner *planner, size_t index)
{
	const struct instruction *instruction = &planner->request->file->instructions[index];

	return (struct planning){ instruction,
				  { &planner->globals, instruction->escape },
				  .planner = planner };
}

/* Every stage runs on the image's own CPU. */
static bool check_platform(const struct planning *from, struct err *err)
{
	AUTO(free) char *platform = plan_flag(from, "platform", err);

	if (!platform || !*platform || streq(platform, "linux"))
		return platform;

	const char *rest = skip_prefix(platform, "linux/") ? platform + strlen("linux/") : platform;
	AUTO(free) char *cpu = xstrndup(rest, strcspn(rest, "/"));
	const struct arch *arch = arch_find(cpu), *own = from->planner->request->arch;

	if (arch == own)
		return true;
	err_set(err, ERR_INVALID, "the stage is for %.60s, and the build for linux/%s", platform,
		own->image_name);
	return arch && err_hint(err, "build with --arch %s", arch->save_name);
}

static const struct build_stage *plan_parent(struct planner *planner, const struct heading *heading,
					     struct err *err)
{
	const struct planning from = outside_stages(planner, heading->from);
	struct heading *earlier = heading_named(planner, heading->base, heading->from);

	if (!*heading->base) {
		err_set(err, ERR_INVALID, "the name of its image is empty");
		err_hint(err, "set its ARG with --build-arg");
		return NULL;
	}
	if (!check_platform(&from, err))
		return NULL;
	return earlier ? plan_stage(planner, earlier, err)
		       : image_stage(planner, heading->base, err);
}

static const struct build_stage *plan_stage(struct planner *planner, struct heading *heading,
					    struct err *err)
{
	if (heading->stage)
		return heading->stage;

	const struct build_stage *parent = plan_parent(planner, heading, err);

	if (!parent) {
		blame(planner, &planner->request->file->instructions[heading->from]);
		return NULL;
	}

	AUTO(stage_free) struct build_stage *stage = xmalloc(sizeof(*stage));

	*stage = (struct build_stage){
		.parent = parent,
		.user = xstrdup(parent->user),
		.cwd = xstrdup(parent->cwd),
		.has_cwd = parent->has_cwd,
		.from = heading->from,
	};
	strlist_add_all(&stage->env, strlist_vector(&parent->env));
	strlist_add_all(&stage->variables, strlist_vector(&parent->variables));
	strlist_add_all(&stage->shell, strlist_vector(&parent->shell));
	if ((parent->image || plan_instructions(planner, stage, parent->from, true, err)) &&
	    plan_instructions(planner, stage, heading->from, false, err))
		heading->stage = add_stage(planner->plan, take_ptr(&stage));
	return heading->stage;
}

static bool add_heading(struct planner *planner, size_t index, struct err *err)
{
	const struct planning from = outside_stages(planner, index);
	AUTO(strlist_release) struct strlist words = { 0 };

	if (!containerfile_split(from.instruction->text, from.scope, &words, err))
		return false;

	bool is_named = words.count == 3 && strcasecmp(words.items[1], "AS") == 0;

	if (words.count != 1 && !is_named)
		return err_set(err, ERR_INVALID, "write FROM IMAGE, or FROM IMAGE AS NAME");
	planner->headings[planner->count++] = (struct heading){
		index,
		xstrdup(words.items[0]),
		is_named ? xstrdup(words.items[2]) : NULL,
	};
	return true;
}

static bool read_outline(struct planner *planner, size_t index, struct err *err)
{
	const struct planning planning = outside_stages(planner, index);
	const struct instruction *instruction = planning.instruction;

	if (instruction->kind == INSTRUCTION_FROM)
		return add_heading(planner, index, err);
	if (planner->count)
		return true;
	if (instruction->kind == INSTRUCTION_ARG)
		return plan_arg(&planning, err);
	return err_set(err, ERR_INVALID, "%s stands before FROM", instruction->keyword);
}

static void add_platform(struct strlist *globals, const char *whose, const struct arch *arch)
{
	strlist_printf(globals, "%sPLATFORM=linux/%s", whose, arch->image_name);
	strlist_printf(globals, "%sOS=linux", whose);
	strlist_printf(globals, "%sARCH=%s", whose, arch->image_name);
	strlist_printf(globals, "%sVARIANT=", whose);
}

static bool refuse_target(const struct planner *planner, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	for (size_t i = 0; i < planner->count; i++)
		strlist_add_all(&names, STRINGS(planner->headings[i].name));

	AUTO(free) char *list = strlist_join(&names, ", ");

	err_set(err, ERR_INVALID, "there is no stage named '%s'", planner->request->target);
	return names.count && err_hint(err, "--target takes one of: %.400s", list);
}

static bool plan_target(struct planner *planner, struct err *err)
{
	const struct plan_request *request = planner->request;

	add_platform(&planner->globals, "BUILD", request->arch);
	add_platform(&planner->globals, "TARGET", request->arch);
	for (size_t i = 0; i < request->file->count; i++)
		if (!read_outline(planner, i, err))
			return blame(planner, &request->file->instructions[i]);
	if (!planner->count)
		return err_set(err, ERR_INVALID, "the Containerfile has no FROM");
	if (!request->target)
		return plan_stage(planner, &planner->headings[planner->count - 1], err);

	struct heading *target = heading_named(planner, request->target, SIZE_MAX);

	return target ? plan_stage(planner, target, err) != NULL : refuse_target(planner, err);
}

bool build_plan_make(struct build_plan *plan, const struct plan_request *request, struct err *err)
{
	AUTO(planner_release) struct planner planner = {
		plan,
		request,
		.headings = xcalloc(request->file->count + 1, sizeof(struct heading)),
	};

	if (!plan_target(&planner, err))
		return planner.blamed && instruction_blame(planner.blamed, err);
	strlist_sort_unique(&plan->passed_over);
	return true;
}

void build_plan_release(struct build_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++)
		stage_free(plan->stages[i]);
	free(plan->stages);
	strlist_release(&plan->declared);
	strlist_release(&plan->passed_over);
	*plan = (struct build_plan){ 0 };
}
