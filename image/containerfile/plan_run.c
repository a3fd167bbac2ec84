/* RUN, with its here-documents and its mounts. */
#include "image/containerfile/planner.h"

#include <strings.h>

#include "util/files.h"
#include "util/text.h"

#define MAX_MOUNTS 64
#define SCRIPT_PATH "/dev/.esq-script"

/* Of each kind, the first is the name that is used below. */
static const char *const option_names[][4] = {
	{ "type" },
	{ "target", "dst", "destination" },
	{ "source", "src" },
	{ "from" },
	{ "id" },
	{ "env" },
	{ "required" },
	{ "rw", "readwrite" },
	{ "ro", "readonly" },
	{ "uid" },
	{ "gid" },
	{ "mode" },
	{ "size" },
	{ "sharing" },
};

static bool add_option(struct strlist *options, char *value, struct err *err)
{
	const char *name = strsep(&value, "=");

	for (size_t i = 0; i < ARRAY_SIZE(option_names); i++)
		for (const char *const *spelling = option_names[i]; *spelling; spelling++) {
			if (strcasecmp(name, *spelling) != 0)
				continue;

			AUTO(free) char *option =
				xasprintf("%s=%s", option_names[i][0], value ? value : "true");

			strlist_put_env(options, option);
			return true;
		}
	return err_set(err, ERR_INVALID, "--mount has no option '%.60s'", name);
}

static const char *option(const struct strlist *options, const char *name, const char *otherwise)
{
	const char *value = strlist_get_env(options, name);

	return value && *value ? value : otherwise;
}

static bool read_number(const struct strlist *options, const char *name, int base, uint64_t max,
			uint64_t *number, struct err *err)
{
	const char *text = option(options, name, NULL);
	char *end;

	if (!text)
		return true;
	*number = strtoull(text, &end, base);
	return (!*end && *number <= max) ||
	       err_set(err, ERR_INVALID, "--mount cannot have the %s '%.60s'", name, text);
}

static bool read_access(const struct strlist *options, struct build_input *input, struct err *err)
{
	bool read_only = false;

	if (!plan_read_switch("rw", option(options, "rw", ""), &input->writable, err) ||
	    !plan_read_switch("ro", option(options, "ro", ""), &read_only, err))
		return false;
	input->writable &= !read_only;
	return plan_read_switch("required", option(options, "required", ""), &input->required,
				err) &&
	       read_number(options, "uid", 10, UINT32_MAX - 1, &input->uid, err) &&
	       read_number(options, "gid", 10, UINT32_MAX - 1, &input->gid, err) &&
	       read_number(options, "mode", 8, 07777, &input->mode, err);
}

static bool read_target(const struct planning *planning, const char *target,
			struct build_input *input, struct err *err)
{
	return plan_set(&input->target, plan_path(planning, target, err)) &&
	       (input->target[1] ||
		err_set(err, ERR_INVALID, "--mount needs a target other than /"));
}

static bool plan_secret(const struct planning *planning, const struct strlist *options,
			struct build_input *input, struct err *err)
{
	const char *target = option(options, "target", NULL),
		   *variable = option(options, "env", NULL);
	const char *id =
		option(options, "id", option(options, "source", target ? path_name(target) : ""));
	AUTO(free) char *usual = xasprintf("/run/secrets/%s", path_name(id));

	*input = (struct build_input){ INPUT_SECRET, .id = xstrdup(id), .mode = 0400 };
	if (!*id)
		return err_set(err, ERR_INVALID, "a secret needs an id");
	if (variable)
		input->variable = xstrdup(variable);
	return (variable && !target) || read_target(planning, target ? target : usual, input, err);
}

/* A cache that starts from a stage's files is a mount of them that may be written. */
static bool plan_folder(const struct planning *planning, const struct strlist *options,
			const char *type, struct build_input *input, struct err *err)
{
	const char *from = option(options, "from", NULL), *size = option(options, "size", NULL);

	if (!read_target(planning, option(options, "target", "."), input, err))
		return false;
	input->writable = !streq(type, "bind");
	input->mode = 0755;
	if (streq(type, "tmpfs")) {
		input->kind = INPUT_TMPFS;
		input->size = size ? xstrndup(size, strcspn(size, "bBiI")) : NULL;
	} else if (streq(type, "cache") && !from) {
		input->kind = INPUT_CACHE;
		input->id = xstrdup(option(options, "id", input->target));
	} else {
		strlist_add_owned(&input->sources, plan_pattern(option(options, "source", "")));
		return !from || (input->from = planning->find_stage(planning, from, err));
	}
	return true;
}

static bool plan_mount(const struct planning *planning, const char *flag, struct build_step *step,
		       struct err *err)
{
	AUTO(free) char *text = containerfile_expand(flag, planning->scope, err);
	AUTO(strlist_release) struct strlist options = { 0 };
	struct build_input agent = { 0 };

	if (!text)
		return false;
	for (char *rest = text, *field; (field = strsep(&rest, ","));)
		if (*field && !add_option(&options, field, err))
			return false;

	const char *type = option(&options, "type", "bind");

	if (streq(type, "ssh"))
		return read_access(&options, &agent, err) &&
		       (!agent.required ||
			err_set(err, ERR_INVALID, "a build cannot reach the host's SSH agent"));
	if (!streq(type, "bind") && !streq(type, "cache") && !streq(type, "tmpfs") &&
	    !streq(type, "secret"))
		return err_set(err, ERR_INVALID, "--mount has no type '%.60s'", type);
	if (step->input_count == MAX_MOUNTS)
		return err_set(err, ERR_INVALID, "it has more than %d mounts", MAX_MOUNTS);

	struct build_input *input = plan_add_input(step);

	return (streq(type, "secret") ? plan_secret(planning, &options, input, err)
				      : plan_folder(planning, &options, type, input, err)) &&
	       read_access(&options, input, err);
}

static int outer_first(const void *a, const void *b)
{
	const struct build_input *left = a, *right = b;

	return strcmp(left->target ? left->target : "", right->target ? right->target : "");
}

static void plan_script(struct build_step *step, const char *script)
{
	struct build_input *input = plan_add_input(step);

	input->target = xstrdup(SCRIPT_PATH);
	input->mode = 0755;
	strlist_add_all(&input->documents, STRINGS("script", script));
	strlist_add(&step->argv, SCRIPT_PATH);
}

/* A here-document by itself is the script. Others are for the shell to read. */
static void plan_shell_line(const struct planning *planning, struct build_step *step)
{
	const struct instruction *run = planning->instruction;
	const struct here_document *documents = run->documents;
	AUTO(buf_release) struct buf line = { 0 };

	strlist_add_all(&step->argv, strlist_vector(&planning->stage->shell));
	if (run->text[here_marker_length(run->text)]) {
		buf_add_str(&line, run->text);
		for (size_t i = 0; i < run->document_count; i++)
			buf_printf(&line, "\n%s%s", documents[i].body, documents[i].name);
		strlist_add(&step->argv, line.data);
	} else if (skip_prefix(documents->body, "#!")) {
		plan_script(step, documents->body);
	} else {
		strlist_add(&step->argv, documents->body);
	}
}

/* --security changes nothing, since root may do anything in a VM. */
bool plan_run(const struct planning *planning, struct err *err)
{
	const struct instruction *run = planning->instruction;
	struct build_step *step = plan_add_step(planning);
	AUTO(free) char *network = plan_flag(planning, "network", err);

	if (!network)
		return false;
	step->offline = streq(network, "none");
	if (*network && !step->offline && !streq(network, "default") && !streq(network, "host"))
		return err_set(err, ERR_INVALID, "--network is default, host or none");
	for (const char *const *flag = strlist_vector(&run->flags); *flag; flag++)
		if (skip_prefix(*flag, "mount=") &&
		    !plan_mount(planning, skip_prefix(*flag, "mount="), step, err))
			return false;
	if (step->input_count)
		qsort(step->inputs, step->input_count, sizeof(*step->inputs), outer_first);
	strlist_add_all(&step->env, strlist_vector(&planning->stage->variables));
	if (run->items.count)
		strlist_add_all(&step->argv, strlist_vector(&run->items));
	else
		plan_shell_line(planning, step);
	return true;
}
