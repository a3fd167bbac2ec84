/* Debian from another base image, or from Containerfiles, as sbx's builder makes it. */
#include "vm/build/import.h"

#include <string.h>

#include "util/report.h"
#include "util/text.h"
#include "vm/build/debian_setup.h"

#define SBX_BASE_IMAGE "debian:stable-slim"
#define BUILT_IN "(built in)"

/* sbx's agent files go on from a stage of this name, in this state. */
static const char base_stage[] = "ARG " BASE_ARGUMENT "\nFROM ${" BASE_ARGUMENT "} AS sbx-base\n";
static const char as_agent[] = "USER agent\n"
			       "WORKDIR /home/agent\n"
			       "ENV PATH=/home/agent/.local/bin:/home/agent/.nodejs/bin:$PATH\n";
static const char add_agent[] =
	"id agent >/dev/null 2>&1 && exit\n" DEBIAN_ADD_AGENT "chown -R agent: /home/agent\n";
static const char add_docker[] =
	"export DEBIAN_FRONTEND=noninteractive\n"
	"apt-get -q update\n"
	"apt-get -qy install --no-install-recommends sudo " DEBIAN_DOCKER "\n"
	"rm -rf /var/cache/apt/archives/*.deb /var/lib/apt/lists/*\n"
	"printf %s \"$1\" >/usr/local/bin/docker\n"
	"chmod +x /usr/local/bin/docker\n";

static bool add_text(struct containerfile *file, const char *text, struct err *err)
{
	return containerfile_parse(file, text, strlen(text), BUILT_IN, err);
}

static bool add_root_script(struct containerfile *file, const char *script, const char *argument,
			    struct err *err)
{
	AUTO(cJSON_Delete) cJSON *holder = cJSON_CreateArray();
	AUTO(buf_release) struct buf text = { 0 };

	buf_add_str(&text, "USER root\nRUN ");
	json_print(&text, json_add_strings(holder, NULL,
					   STRINGS("/bin/sh", "-ec", script, "sh", argument)));
	return add_text(file, text.data, err);
}

static bool compose(struct containerfile *file, const struct debian_request *request,
		    struct err *err)
{
	const struct debian_sources *sources = &request->sources;

	if (sources->whole_file)
		return containerfile_read(file, sources->whole_file, err);
	bool has_base = sources->base_file ? containerfile_read(file, sources->base_file, err)
					   : add_text(file, base_stage, err) &&
						     add_root_script(file, add_agent, NULL, err);

	if (!has_base || (request->with_docker &&
			  !add_root_script(file, add_docker, debian_docker_wrapper, err)))
		return false;
	if (!sources->agent_file)
		return true;
	if (!sources->base_file && !add_text(file, as_agent, err))
		return false;
	if (sources->base_file && request->with_docker && !add_text(file, "USER agent", err))
		return false;
	return containerfile_read(file, sources->agent_file, err);
}

static bool check_request(const struct debian_request *request, const struct recipe_options *recipe,
			  struct err *err)
{
	const struct debian_sources *sources = &request->sources;

	if (sources->whole_file &&
	    (sources->base_file || sources->agent_file || request->with_docker))
		return err_set(err, ERR_USAGE,
			       "a Containerfile is the whole image, so it takes no --with-docker, "
			       "--base-containerfile or --agent-containerfile");
	if ((sources->whole_file || sources->base_file) && (*recipe->packages || recipe->mirror)) {
		err_set(err, ERR_USAGE, "a Containerfile chooses its own packages and mirror");
		return err_hint(err,
				"install them with RUN, and let it reach a mirror with --allow");
	}
	return true;
}

static bool add_arguments(struct strlist *arguments, struct strlist *names,
			  const char *const *given, struct err *err)
{
	for (; *given; given++) {
		bool has_value = strchr(*given, '=');

		if (!strcspn(*given, "="))
			return err_set(err, ERR_USAGE, "--build-arg takes NAME=VALUE, not '%s'",
				       *given);
		if (!has_value && !getenv(*given)) {
			report_warning("--build-arg %s has no effect: it is not set here", *given);
			continue;
		}

		AUTO(free) char *assignment =
			has_value ? xstrdup(*given) : xasprintf("%s=%s", *given, getenv(*given));

		strlist_put_env(arguments, assignment);
		strlist_add_owned(names, xstrndup(*given, strcspn(*given, "=")));
	}
	return true;
}

char *import_custom_debian(const struct store *store, const struct vm_options *options,
			   const struct debian_request *request, struct err *err)
{
	const struct debian_sources *sources = &request->sources;
	bool has_own_base = sources->whole_file || sources->base_file;
	const char *usual_base = has_own_base ? SBX_BASE_IMAGE : DEBIAN_IMAGE;
	AUTO(containerfile_release) struct containerfile file = { 0 };
	AUTO(strlist_release) struct strlist arguments = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(strlist_release) struct strlist packages = { 0 };
	struct recipe_options recipe = options->recipe;

	if (sources->image || !request->choices.dir)
		strlist_printf(&arguments, BASE_ARGUMENT "=%s",
			       sources->image ? sources->image : usual_base);
	if (sources->image)
		strlist_add(&names, BASE_ARGUMENT);
	if (!check_request(request, &recipe, err) || !compose(&file, request, err) ||
	    !add_arguments(&arguments, &names, sources->arguments, err))
		return NULL;
	if (sources->image && !has_own_base) {
		strlist_add_all(&packages,
				*recipe.packages ? recipe.packages : STRINGS(DEBIAN_TOOLS));
		strlist_add(&packages, DEBIAN_ALWAYS);
		recipe.packages = strlist_vector(&packages);
	}
	AUTO(free) char *usual_name = image_name_for_arch(store, CUSTOM_IMAGE);
	const struct build_request build = {
		.name = request->name ? request->name : usual_name,
		.replace = request->replace,
		.file = &file,
		.choices = request->choices,
		.arguments = &arguments,
		.typed_arguments = &names,
		.recipe = &recipe,
		.disk_mib = request->disk_mib,
	};

	return build_image_from_file(store, options, &build, err);
}
