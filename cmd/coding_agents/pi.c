/* Pi reaches a sandbox through an extension, which is a project of its own. */
#include <string.h>

#include "cmd/coding_agents/agents.h"
#include "cmd/coding_agents/presets.h"
#include "util/files.h"

static const char *extension(const struct args *args)
{
	const char *given = args_value(args, "extension");

	return given ? given : getenv(PI_EXTENSION_VARIABLE);
}

static bool check(const char *program, const struct args *args, struct err *err)
{
	const char *source = extension(args);

	(void)program;

	/* Pi also takes sources such as git:URL. */
	if (source && (strchr(source, ':') || path_exists(source)))
		return true;
	if (source && *source)
		err_set(err, ERR_NOT_FOUND, "there is no Pi extension at %s", source);
	else
		err_set(err, ERR_INVALID, "Pi needs its sandbox extension, external-sandbox-pi");
	return err_hint(err, "name your copy with --extension PATH or " PI_EXTENSION_VARIABLE);
}

static bool configure(struct launch *launch, const struct target *target, const struct args *args,
		      struct err *err)
{
	(void)err;
	launch_insert(launch, 1,
		      STRINGS(PI_OPTIONS, extension(args), "--sandbox-url",
			      json_string(json_get(target->status, "url")), "--sandbox-cwd",
			      target->project));
	return true;
}

const struct coding_agent pi_agent = {
	.name = "pi",
	.package = PI_PACKAGE,
	.option = "extension",
	.needs_port = true,
	.check = check,
	.configure = configure,
};
