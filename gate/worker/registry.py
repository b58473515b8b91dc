"""One record for each framework and each runtime. Whatever else in the gate lists them derives from here.

The host imports this on every cache hit, so it holds only names, and imports only the standard library.
A module name that starts with a dot is the worker's own.
"""

from __future__ import annotations

import importlib
from dataclasses import dataclass, field
from types import ModuleType
from typing import Mapping


@dataclass(frozen=True)
class Package:
    """A package that a framework or a runtime cannot do without. Where it is missing, there is no verdict."""

    name: str  # as it is imported
    distribution: str | None = None  # as it is installed, where that differs
    # What its native code reads, which no audit hook sees. The cache gives a stale pass for what is left out here.
    readers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by module, the callables that take paths
    model_readers: tuple[str, ...] = ()  # those among them that take an ONNX file, and so read its external data
    data_readers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # given a file, they read others too
    blind_readers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # their arguments do not show the files
    has_unknown_readers: bool = False  # too many to list, so code that imports it is cached only with `watch`
    variable_prefixes: tuple[str, ...] = ()  # "ORT" stands for every ORT_* variable
    thread_variables: tuple[str, ...] = ()  # each is set to the number of threads that a model may use
    companions: tuple[str, ...] = ()  # other packages that read files only through Python or through `readers`
    undeclared: tuple[str, ...] = ()  # distributions that it imports, and forgets to require

    @property
    def installed_as(self) -> str:
        return self.distribution or self.name


@dataclass(frozen=True)
class SavedFormat:
    ending: str  # in lower case
    in_errors: str
    in_docs: str


@dataclass(frozen=True)
class Signs:
    """How `init` recognizes a framework's models in code that it does not run."""

    imports: tuple[str, ...] = ()  # the file imports one of these
    bases: tuple[str, ...] = ()  # a model's class extends one of these
    makers: tuple[str, ...] = ()  # patterns for the dotted name of the call whose result a builder returns
    common_makers: tuple[str, ...] = ()  # the same, for names that others use too: they count after all `makers`
    return_types: tuple[str, ...] = ()  # a builder's annotation; it counts as `common_makers` do
    required_call: str | None = None  # `makers` count only in a function that also calls this
    export_calls: tuple[str, ...] = ()  # patterns for the full dotted name of each call that `catchers` see
    export_method: str | None = None  # one of its models' methods that they see, in a call with format="onnx"
    usual_input: str | None = None  # the input to write into the config, for a model that declares none
    has_torch_layers: bool = False  # input shapes can be guessed from its layers
    takes_tables: bool = False  # its inputs may be named columns or text
    pip_installs: bool = True  # a workflow can install its packages beside a current Python


@dataclass(frozen=True)
class Framework:
    name: str
    module: str  # once the user's code has imported this, a model may be one of this framework's
    adapter: str  # has `adopt(built, context)`, and for `saved` also `open_file(path, context)`
    packages: tuple[Package, ...]  # its own, then its exporter's
    saved: tuple[SavedFormat, ...] = ()
    exporters: tuple[str, ...] = ()  # the choices of `export.exporter`, the default first
    # For `command`: a module that has an exporter, and ours whose `catch(module, settings)` wraps it.
    catchers: Mapping[str, str] = field(default_factory=dict)
    model_class: str | None = None  # in `module`; an app's calls of such objects are compared with its session's
    seeder: str | None = None  # the function of `module` that takes a seed
    watcher: str | None = None  # has `watch()`, which notes source lines for graphs that forget them
    preload: str | None = None  # what a fork server imports, if not the adapter
    also_reported: tuple[str, ...] = ()  # packages whose versions are reported besides those of `packages`
    signs: Signs = Signs()

    @property
    def package(self) -> str:
        return self.packages[0].name


@dataclass(frozen=True)
class RuntimeKind:
    name: str  # in the config
    adapter: str  # has `open_runtime(settings)`
    package: Package
    is_built_in: bool = False  # the gate's own interpreter has that package
    for_data_files: str | None = None  # what an app must do to load a file with external data, such as `name`


NUMPY = Package(
    "numpy", variable_prefixes=("NPY",), thread_variables=("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
)
ONNX = Package(
    "onnx",
    readers={
        "onnx.checker": ("check_model",),
        "onnx.shape_inference": ("infer_shapes_path",),
        "onnx.external_data_helper": ("load_external_data_for_tensor",),
    },
    model_readers=("check_model", "infer_shapes_path"),
)
# These two are each a framework and a runtime.
MXNET = Package(
    "mxnet",
    readers={
        "mxnet.ndarray.utils": ("load",),
        "mxnet.numpy_extension.utils": ("load",),
        "mxnet.symbol.symbol": ("load",),
        "mxnet.image.image": ("imread",),
        "mxnet.recordio": ("MXRecordIO.__init__",),
        "mxnet.io.io": ("CSVIter", "LibSVMIter", "MNISTIter", "ImageRecordIter"),
    },
    variable_prefixes=("MXNET",),
)
TVM = Package(
    "tvm",
    distribution="apache-tvm",
    readers={
        "tvm.runtime.module": ("load_module",),
        "tvm.runtime.params": ("load_param_dict_from_file",),
    },
    variable_prefixes=("TVM",),
    thread_variables=("TVM_NUM_THREADS",),
    companions=("tvm_ffi",),
)

ONNXMLTOOLS = Package("onnxmltools", undeclared=("packaging",))
SKL2ONNX = Package("skl2onnx")

# A built model is offered to the adapters in this order. A Keras model may be a torch module too, a booster an
# estimator of scikit-learn, and any of them a callable, as a function of JAX arrays is.
FRAMEWORKS = (
    Framework(
        name="onnx",
        module="onnx",
        adapter=".sources.onnx_model",
        packages=(ONNX,),
        saved=(SavedFormat(".onnx", in_errors="an .onnx", in_docs="an `.onnx`"),),
        preload="onnx",  # the adapter imports it only when it has to read or write a file
        signs=Signs(imports=("onnx",), makers=(r"(.*\.)?(make_model|parse_model)", r"onnx\.load")),
    ),
    Framework(
        name="keras",
        module="keras",
        adapter=".sources.keras_model.source",
        packages=(
            Package(
                "keras",
                # TensorFlow is no companion: it has too many ways to read a file. These are the ones that Keras takes.
                readers={
                    "h5py._hl.files": ("File.__init__",),
                    "tensorflow.python.lib.io.file_io": ("FileIO.__init__",),
                    "tensorflow.python.ops.lookup_ops": ("TextFileInitializer.__init__",),
                },
                blind_readers={
                    "tensorflow.python.saved_model.load": ("load_partial",),
                    "keras.src.utils.dataset_utils": ("index_directory",),
                },
                variable_prefixes=("KERAS", "TF"),
                thread_variables=("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
            ),
            Package("tf2onnx"),
        ),
        saved=(SavedFormat(".keras", in_errors="a .keras", in_docs="a `.keras`"),),
        catchers={
            "keras": ".command.keras_exporters",
            "tf2onnx.convert": ".command.keras_exporters",
            "tf2onnx.utils": ".command.tf2onnx_cli",
        },
        model_class="Model",
        seeder="utils.set_random_seed",
        watcher=".sources.keras_model.watcher",
        also_reported=("tensorflow",),
        signs=Signs(
            imports=("keras", "tensorflow"),
            bases=("Model",),
            makers=(r"(.*\.)?(Model|Sequential|load_model)", r"(.*\.)?applications\..*"),
            return_types=("Model",),
            export_calls=(r"tf2onnx\.convert\.from_keras",),
            export_method="export",
        ),
    ),
    Framework(
        name="torch",
        module="torch",
        adapter=".sources.pytorch.source",
        packages=(
            Package(
                "torch",
                readers={
                    "torch": (
                        "_C.import_ir_module",
                        "_C._load_for_lite_interpreter",
                        "_C._load_jit_module_from_file",
                        "_C.PyTorchFileReader.__init__",
                        "from_file",
                        "UntypedStorage.from_file",
                    ),
                    "torchvision.io.image": ("read_file", "decode_image"),
                },
                variable_prefixes=("ATEN", "TORCH", "PYTORCH"),
                companions=("torchvision", "timm", "transformers", "diffusers", "sentence_transformers"),
            ),
            Package("onnxscript", companions=("onnx_ir",)),
        ),
        exporters=("dynamo", "torchscript"),
        catchers={
            "torch.onnx": ".command.torch_exporters",
            "torch.onnx.utils": ".command.torch_exporters",
            "torch.onnx._internal.torchscript_exporter.utils": ".command.torch_exporters",
            "torch.nn.modules.module": ".command.torch_checkpoints",
            "torch.jit": ".command.torch_captures",
            "torch.export": ".command.torch_captures",
        },
        model_class="nn.Module",
        seeder="manual_seed",
        also_reported=("transformers",),
        signs=Signs(
            imports=("torch", "torchvision", "timm", "transformers", "lightning", "pytorch_lightning"),
            bases=("Module", "LightningModule", "Sequential", "PreTrainedModel"),
            common_makers=(
                r"(?!.*(Tokenizer|Processor|Config|Extractor))(.*\.)?(from_pretrained|create_model)",
                r"(.*\.)?Sequential",
                r"(torchvision\.)?models\..*",
                r"nn\..*",
            ),
            return_types=("Module", "LightningModule", "Sequential", "PreTrainedModel"),
            export_calls=(r"torch\.onnx(\.utils)?\.export",),
            has_torch_layers=True,
        ),
    ),
    Framework(
        name="xgboost",
        module="xgboost",
        adapter=".sources.boosters.xgb",
        packages=(
            Package(
                "xgboost",
                readers={"xgboost.core": ("Booster.load_model",)},
                data_readers={"xgboost.core": ("DMatrix.__init__",)},
                variable_prefixes=("XGBOOST",),
            ),
            ONNXMLTOOLS,
            SKL2ONNX,
        ),
        catchers={"onnxmltools.convert.xgboost.convert": ".command.booster_exporters"},
        model_class="Booster",
        signs=Signs(
            imports=("xgboost",),
            makers=(r"(.*\.)?(XGB\w+|Booster|fit|make_pipeline|Pipeline)", r"(xgb|xgboost)\.train"),
            export_calls=(r"onnxmltools(\.convert(\.main)?)?\.convert_xgboost",),
            takes_tables=True,
        ),
    ),
    Framework(
        name="lightgbm",
        module="lightgbm",
        adapter=".sources.boosters.lgb",
        packages=(
            Package(
                "lightgbm",
                readers={"lightgbm.basic": ("Booster.__init__",)},
                data_readers={"lightgbm.basic": ("Dataset.__init__", "_InnerPredictor.predict", "_param_dict_to_str")},
            ),
            ONNXMLTOOLS,
            SKL2ONNX,
        ),
        catchers={"onnxmltools.convert.lightgbm.convert": ".command.booster_exporters"},
        model_class="Booster",
        signs=Signs(
            imports=("lightgbm",),
            makers=(r"(.*\.)?(LGBM\w+|Booster|fit|make_pipeline|Pipeline)", r"(lgb|lgbm|lightgbm)\.train"),
            export_calls=(r"onnxmltools(\.convert(\.main)?)?\.convert_lightgbm",),
            takes_tables=True,
        ),
    ),
    Framework(
        name="sklearn",
        module="sklearn",
        adapter=".sources.scikit",
        packages=(Package("sklearn", distribution="scikit-learn"), SKL2ONNX),
        catchers={"skl2onnx.convert": ".command.scikit_exporters"},
        model_class="base.BaseEstimator",
        signs=Signs(
            imports=("sklearn",),
            makers=(r"(.*\.)?(fit|make_pipeline|[A-Z]\w*)",),
            required_call="fit",
            export_calls=(r"skl2onnx(\.convert)?\.(convert_sklearn|to_onnx)",),
            takes_tables=True,
        ),
    ),
    Framework(
        name="mxnet",
        module="mxnet",
        adapter=".sources.mx.source",
        packages=(MXNET,),
        saved=(SavedFormat("-symbol.json", in_errors="a -symbol.json", in_docs="an MXNet `-symbol.json`"),),
        model_class="gluon.Block",
        seeder="random.seed",
        watcher=".sources.mx.watcher",
        signs=Signs(
            imports=("mxnet",),
            bases=("HybridBlock", "HybridSequential"),
            makers=(r"(.*\.)?(HybridSequential|get_model)",),
            usual_input="data",
            pip_installs=False,
        ),
    ),
    Framework(
        name="relay",
        module="tvm.relay",
        adapter=".sources.relay.source",
        packages=(TVM,),
        watcher=".sources.relay.watcher",
    ),
    Framework(
        name="jax",
        module="jax",
        adapter=".sources.jax_function.source",
        packages=(
            Package(
                "jax",
                blind_readers={"tensorstore": ("open", "KvStore.open")},  # through which Orbax reads a checkpoint
                variable_prefixes=("JAX", "XLA", "FLAX"),
                companions=("jaxlib", "flax", "optax", "equinox"),
            ),
            Package("jax2onnx", companions=("onnx_ir",)),
        ),
        catchers={"jax2onnx.user_interface": ".command.jax_exporters"},
        also_reported=("flax",),
        signs=Signs(
            imports=("flax",),
            bases=("Module",),
            export_calls=(r"jax2onnx(\.user_interface)?\.to_onnx",),
            usual_input="x",
        ),
    ),
)

RUNTIMES = (
    RuntimeKind(
        name="onnxruntime",
        adapter=".runtimes.ort",
        package=Package(
            "onnxruntime",
            readers={"onnxruntime": ("InferenceSession.__init__", "SessionOptions.register_custom_ops_library")},
            model_readers=("InferenceSession.__init__",),
            variable_prefixes=("ORT",),
        ),
        is_built_in=True,
    ),
    RuntimeKind(name="mxnet", adapter=".runtimes.mx", package=MXNET),
    RuntimeKind(name="tvm", adapter=".runtimes.relax", package=TVM),
    RuntimeKind(
        name="openvino",
        adapter=".runtimes.vino",
        package=Package(
            "openvino",
            readers={"openvino": ("Core.read_model", "Core.compile_model", "Core.add_extension")},
            model_readers=("Core.read_model", "Core.compile_model"),
            variable_prefixes=("OV", "OPENVINO", "ONEDNN", "DNNL"),
        ),
    ),
    RuntimeKind(
        name="opencv",
        adapter=".runtimes.opencv",
        package=Package("cv2", "opencv-python-headless", has_unknown_readers=True, variable_prefixes=("OPENCV",)),
    ),
    RuntimeKind(
        name="onnxruntime-web",
        adapter=".runtimes.web",
        package=ONNX,
        is_built_in=True,
        for_data_files=(
            "does not load by its path alone. Pass the session option "
            "externalData: [{{path: '{name}', data: URL_OR_BYTES}}]"
        ),
    ),
)
# The gate's own interpreter has it, and it runs ONNX sources and the built-in steps.
DEFAULT_RUNTIME = RUNTIMES[0]
# For each suffix of a file of samples that numpy does not read, the project's package that does.
SAMPLE_READERS = {".pt": "torch", ".pth": "torch", ".safetensors": "safetensors"}
SAMPLE_READERS.update(dict.fromkeys((".csv", ".tsv", ".parquet"), "pandas"))


def packages() -> dict[str, Package]:
    """All that a framework or a runtime needs, by name."""
    found = [NUMPY]
    for framework in FRAMEWORKS:
        found += framework.packages
    found += [kind.package for kind in RUNTIMES]
    return {package.name: package for package in found}


def reported_packages() -> list[str]:
    """Those whose versions a report gives: the frameworks' first, then the two that all of them share."""
    shared = [ONNX.name, NUMPY.name]
    names: list[str] = []
    for framework in FRAMEWORKS:
        names += [package.name for package in framework.packages if package.name not in shared]
        names += framework.also_reported
    return [*dict.fromkeys(names), *shared]


def saved_formats() -> list[SavedFormat]:
    return [saved for framework in FRAMEWORKS for saved in framework.saved]


def framework_of_file(path: str) -> Framework | None:
    for framework in FRAMEWORKS:
        if any(path.lower().endswith(saved.ending) for saved in framework.saved):
            return framework
    return None


def runtime(name: str) -> RuntimeKind:
    return {kind.name: kind for kind in RUNTIMES}[name]


def load(module: str) -> ModuleType:
    """Import a module that a record names, under whichever name the worker was loaded. Never call this in the host."""
    return importlib.import_module(module, __package__)
