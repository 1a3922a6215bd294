#include "base/cleanup.h"
#include "symbolizer/demangle/demangle.h"
#include "tests/unit/check.h"

static void check_short(const char *name, const char *want)
{
	AUTO(free) char *text = demangle(name, DEMANGLE_SHORT);

	CHECK_STR(text ?: name, want ?: name);
}

TEST(demangle_drops_arguments_but_not_operators)
{
	check_short("_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back");
	check_short("_ZlsIiEvR1AT_", "operator<<");
	check_short("_ZN1AltERKS_", "A::operator<");
	check_short("_ZN1AptEv", "A::operator->");
	check_short("_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f");
	check_short("_ZZ1fiENKUliE_clEi", "f::{lambda#1}::operator()");
	check_short("_Z1fv@plt", "f@plt");
	check_short("_Zebra", NULL);
}

TEST(demangle_drops_rust_hashes_and_generics)
{
	check_short("_ZN3app4scan17h0123456789abcdefE", "app::scan");
	check_short("_RINvCs1234_3app4scanmE", "app::scan");
	check_short("_RNvXC3appINtB2_3BoxmENtB2_3Run2go", "<app::Box as app::Run>::go");
}

TEST(demangle_reads_swift_paths)
{
	check_short("$s3App5StoreC4load3keySiSS_tF", "App.Store.load");
	check_short("$s3App5StoreV4sizeACSi_tcfC", "App.Store.__allocating_init");
	check_short("$s3App5StoreV5countSivg", "App.Store.count.getter");
	check_short("$s3App9FileStoreC04loadB0yyF", "App.FileStore.loadFile");
	check_short("$sSS3AppE4trimSSyF", "Swift.String.trim");
	check_short("$s3App3runyyFyycfU0_", "closure #2 in App.run");
	check_short("$s3App3runyyF5innerL_yyF", NULL);
	check_short("$s3App5StoreCMa", NULL);
	check_short("$s3App99short", NULL);
}

TEST(demangle_reads_what_swifts_compiler_derives)
{
	check_short("$s3App4DiskVAA5SizedA2aDP5bytesSivgTW",
		    "protocol witness for App.Disk.bytes.getter");
	check_short("$s3App4DiskVAA01_B4LikeA2aDP4syncyyFTW", "protocol witness for App.Disk.sync");
	check_short("$s3App4DiskVSQAASQ2eeoiySbx_xtFZTW", "protocol witness for App.Disk.==");
	check_short("$s3App3BoxVyxGSQAASQRzlSQ2eeoiySbx_xtFZTW", "protocol witness for App.Box.==");
	check_short("$s3App4DiskV6sharedACvau", "App.Disk.shared.unsafeMutableAddressor");
	check_short("$s3App4DiskV6shared_WZ", "App.Disk.shared.one_time_init");
	check_short("$s3App5hooksyycvpfiyycfU_", "closure #1 in App.hooks.initial_value");
	check_short("$s3AppAAC4nameABSS_tcfc", "App.App.init");
	check_short("$s4mainAAyyF", "main.main");
	check_short("$s3App4loadyySiFTf4d_nTm", "App.load");
	check_short("$sSiIegd_SiIegr_TR", "reabstraction thunk");
	check_short("$sxIegr_xIego_RlzClTRTA", "partial apply for reabstraction thunk");
	check_short("$s3App5my_TRyyF", "App.my_TR");
	check_short("$s3App4DiskVAA5SizedAAWP", NULL);
}
