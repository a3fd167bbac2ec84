#include "cmd/coding_agents/presets.h"

#include "image/fetch/download.h"
#include "util/text.h"
#include "vm/build/import.h"
#include "vm/build/prepare.h"
#include "vm/net/proxy/allow.h"

#define PACKAGES "ca-certificates,git,nodejs,npm,ripgrep"
#define CLAUDE_FILES CLAUDE_SETTINGS, CLAUDE_LOGIN
#define CODEX_FILES CODEX_LOGIN, ".codex/config.toml"

/* No sandbox can have a smaller disk than its image, and this is the size that sbx gives. */
#define DISK_MIB 8192

static const struct api_key anthropic_key = {
	"ANTHROPIC_API_KEY",  "sk-ant-api03-esq-placeholder", "x-api-key", "",
	"ANTHROPIC_BASE_URL", "https://api.anthropic.com",
};

const struct api_key openai_key = {
	"OPENAI_API_KEY", "sk-esq-placeholder", "authorization",
	"Bearer ",        "OPENAI_BASE_URL",    "https://api.openai.com",
};

static const struct preset presets[] = {
	{
		.name = "pi",
		.package = PI_PACKAGE,
		.node = "22.19",
		.network = "anthropic,openai," REGISTRY_PRESETS,
		.keys = { &anthropic_key, &openai_key },
		.login_files = STRINGS(".pi/agent/auth.json", ".pi/agent/settings.json",
				       ".pi/agent/models.json", CLAUDE_FILES, CODEX_FILES),
	},
	{
		.name = "claude",
		.package = CLAUDE_PACKAGE,
		.node = "18.0",
		.network = "anthropic," REGISTRY_PRESETS,
		.keys = { &anthropic_key },
		.login_files = STRINGS(CLAUDE_FILES),
	},
	{
		.name = "codex",
		.package = CODEX_PACKAGE,
		.node = "16.0",
		.network = "openai," REGISTRY_PRESETS,
		.keys = { &openai_key },
		.login_files = STRINGS(CODEX_FILES),
	},
};

/* A newer Node serves the agent alone, since Debian's npm runs only on Debian's Node. */
static const char install_script[] =
	"! command -v $program >/dev/null || exit 0\n"
	"export npm_config_cache=/run/npm npm_config_update_notifier=false\n"
	"npm='npm install --global --no-audit --no-fund --loglevel=error'\n"
	"$npm --prefix /usr/local $package\n"
	"has=$(node --version)\n"
	"[ \"$(printf '%s\\n' v$node $has | sort -V | head -n 1)\" != v$node ] || exit 0\n"
	"cpu=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')\n"
	"$npm --prefix /opt/node node-linux-$cpu@${node%%.*}\n"
	"launcher=/usr/local/bin/$program\n"
	"script=$(readlink -f $launcher)\n"
	"rm $launcher\n"
	"printf '#!/bin/sh\\nexec /opt/node/bin/node %s \"$@\"\\n' $script >$launcher\n"
	"chmod +x $launcher\n";

const struct preset *preset_find(const char *name, struct err *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(presets); i++)
		if (streq(presets[i].name, name))
			return &presets[i];
	err_set(err, ERR_USAGE, "there is no agent called '%s'", name);
	err_hint(err, "choose pi, claude or codex");
	return NULL;
}

const struct api_key *preset_key(const struct preset *preset, const char *text)
{
	for (const struct api_key *const *key = preset->keys; *key; key++) {
		const char *rest = skip_prefix(text, (*key)->variable);

		if (rest && (!*rest || *rest == '='))
			return *key;
	}
	return NULL;
}

static struct image *install(const struct store *store, const struct vm_options *options,
			     const struct preset *preset, int64_t timeout_ms, struct err *err)
{
	const struct recipe_options wanted = { STRINGS(PACKAGES), options->recipe.mirror,
					       options->recipe.mirror_key };
	AUTO(free) char *action = xasprintf("install %s", preset->package);
	AUTO(recipe_release) struct recipe recipe = { 0 };
	AUTO(image_close) struct image *from = import_open(store, options, options->image, err);
	struct vm_options builder = *options;

	if (!from || !recipe_from_options(&recipe, options->image, &wanted, err))
		return NULL;
	builder.disk_mib = MAX(DISK_MIB, (from->disk_bytes + MIB - 1) / MIB);
	buf_printf(&recipe.script, "program=%s package=%s node=%s\n%s", preset->name,
		   preset->package, preset->node, install_script);
	strlist_add(&recipe.allow, "npm");
	strlist_add_all(&recipe.allow, options->network.allow);
	recipe.npm_registry = given_npm_registry();
	recipe.script_action = action;
	recipe.script_timeout_ms = timeout_ms;
	return prepare_recipe(store, &builder, &recipe, err);
}

struct image *preset_image(const struct store *store, const struct vm_options *given,
			   const struct preset *preset, int64_t timeout_ms, struct err *err)
{
	struct vm_options options = *given;
	const struct store own = store_choosing(store, DEBIAN_IMAGE);

	if (preset && !options.image) {
		options.image = DEBIAN_IMAGE;
		store = &own;
	}
	if (options.image && streq(options.image, DEBIAN_IMAGE) &&
	    !import_debian_if_missing(store, &options, err))
		return NULL;
	if (!preset)
		return prepare_choose(store, &options, err);

	/* The user's packages go on top, so that every project shares the slow install. */
	AUTO(image_close) struct image *with_agent =
		install(store, &options, preset, timeout_ms, err);

	if (!with_agent || (!*options.recipe.packages && !options.recipe.script))
		return image_set_init(take_ptr(&with_agent), options.init);
	options.image = with_agent->dir;
	return prepare_choose(store, &options, err);
}
