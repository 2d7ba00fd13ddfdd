"""Models listed in a TOML file, each with its origin, its inputs and its expected outputs."""

import contextlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from tank.formats.onnx_model import Port, read_signature
from tank.model.case import CaseRef, Dataset, Program, Tensor
from tank.settings import Flags, Limits, PathText, Several, SuiteSettings, Table
from tank.sources.base import LocalFiles, Source, Suite
from tank.sources.locations import Location
from tank.sources.recipes import Recipe, Size
from tank.system.archives import stays_inside
from tank.system.cache import Cache
from tank.system.errors import InputError, did_you_mean
from tank.system.toml_files import read_toml

_ORIGINS = {"path", "url", "hub", "package"}


def _recipe_or_file(value: Any, info: ValidationInfo) -> Recipe | Location:
    is_file = isinstance(value, str) or (isinstance(value, dict) and _ORIGINS & value.keys())
    return (Location if is_file else Recipe).model_validate(value, context=info.context)


class Model(Location, Limits):
    format: Literal["onnx", "mlir"] | None = Field(None, description="By default, by suffix.")
    entry: str | None = Field(None, description="The function to call, if there are several.")
    compile_flags: Flags = Field((), description="Added to the target's.")
    data: dict[str, Location] = Field(
        {}, description="ONNX external data by file name, if it is not beside the model."
    )
    inputs: Several[Annotated[Recipe | Location, BeforeValidator(_recipe_or_file)]] = Field(
        (), description="Recipes, or .npy, .npz or .pb files. ONNX inputs left out get defaults."
    )
    outputs: Several[Location] = Field((), description="Files; by default onnxruntime's outputs.")
    dims: dict[str, Size] = Field({}, description="Sizes for named dynamic dimensions.")
    seed: int = Field(0, description="For the recipes.")

    @property
    def language(self) -> Literal["onnx", "mlir"]:
        return self.format or ("mlir" if self.filename.endswith((".mlir", ".mlirbc")) else "onnx")

    @property
    def takes_data_from_reference(self) -> bool:
        return bool(self.reference) and not (self.inputs or self.outputs)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.language == "mlir" and not (self.outputs or self.takes_data_from_reference):
            raise ValueError("needs `outputs`, since onnxruntime cannot run MLIR")
        for name in self.data:
            if not stays_inside(name):
                raise ValueError(f'has the data file "{name}", outside its folder. Rename it')
        return self


class ModelsFile(Table):
    format: Literal[1] = 1
    models: dict[Annotated[str, Field(pattern=r"^\S+$")], Model] = {}


class ModelsSettings(SuiteSettings):
    file: PathText = Field(description="The models.toml that lists the models.")


class ModelsSource(Source[ModelsSettings]):
    kind = "models"
    settings = ModelsSettings

    def list(self, suite: Suite[ModelsSettings], cache: Cache) -> list[CaseRef]:
        path = suite.root / suite.settings.file
        cases = []
        for name, model in ModelsFile.parse(read_toml(path), path).models.items():
            local = LocalFiles(suite.root)
            try:
                pinned = _pinned(model, path.parent, suite.root, local)
            except InputError as error:
                raise InputError(f"{path}: [models.{name}]: {error}") from error
            spec = pinned.model_dump(
                mode="json", by_alias=True, exclude_defaults=True, exclude={*Limits.model_fields}
            )
            if reference := model.reference or suite.settings.reference:
                spec["reference"] = reference
            place = f"{suite.settings.file}: [models.{name}]"
            cases.append(suite.case(name, {"place": place, "model": spec}, local=local, own=model))
        return cases

    def fetch(self, ref: CaseRef, cache: Cache) -> Program:
        try:
            return program_of(Model.model_validate(ref.spec["model"]), cache)
        except InputError as error:
            raise InputError(f"{ref.spec['place']}: {error}") from error


def _pinned(model: Model, folder: Path, root: Path, local: LocalFiles) -> Model:
    def pin(item: Any) -> Any:
        return item.pinned(folder, root, local) if isinstance(item, Location) else item

    data = {**_weights_beside(model, folder, root), **model.data}
    files = {
        "data": {name: pin(location) for name, location in data.items()},
        "inputs": tuple(map(pin, model.inputs)),
        "outputs": tuple(map(pin, model.outputs)),
    }
    return model.pinned(folder, root, local).model_copy(update=files)


def _weights_beside(model: Model, folder: Path, root: Path) -> dict[str, Location]:
    """What is wrong with the model is left for fetching to say, so that it stops no other case."""
    with contextlib.suppress(InputError, OSError):
        if model.path:
            path, written = model.local_path(folder, root), Path(model.path)
            names = (n for n in _weights_of(model, path) if path.parent.joinpath(n).is_file())
            return {name: Location.model_validate(str(written.parent / name)) for name in names}
    return {}


def _weights_of(model: Model, path: Path) -> tuple[str, ...]:
    """Those that `data` does not give."""
    names = read_signature(path, str(model)).external_files if model.language == "onnx" else ()
    return tuple(name for name in names if name not in model.data)


def program_of(model: Model, cache: Cache) -> Program:
    from tank.sources.reference import reference_outputs

    main = f"model.{model.language}"
    sha256, beside = model.fetch_with(lambda path: _weights_of(model, path), cache)
    files = {main: sha256, **beside, **{n: at.fetch(cache) for n, at in model.data.items()}}
    ports = None
    if model.language == "onnx":
        signature = read_signature(cache.blob(files[main]), str(model))
        if absent := [name for name in signature.external_files if name not in files]:
            other = ", or give the archive's `sha256`" if model.url and model.file else ""
            raise InputError(
                f'{model} keeps its weights in "{absent[0]}". Add that to `data`{other}.'
            )
        ports = signature.inputs
    program = Program(
        language=model.language,
        main=main,
        files=files,
        entry=model.entry,
        flags=model.compile_flags,
        datasets=(),
    )
    if model.takes_data_from_reference:
        return program
    inputs = _inputs(model, ports, cache)
    outputs = tuple(tensor for file in model.outputs for _, tensor in _tensors_in(file, cache))
    dataset = Dataset(
        inputs=tuple(inputs.values()),
        outputs=outputs or reference_outputs(main, files, inputs, str(model), cache),
    )
    return program.with_(datasets=(dataset,))


def _inputs(model: Model, ports: tuple[Port, ...] | None, cache: Cache) -> dict[str, Tensor]:
    """Every input, by name, in the order that the program takes them."""
    from tank.formats import arrays

    given: list[tuple[str | None, Recipe | Tensor]] = []
    names = [port.name for port in ports or ()]
    for item in model.inputs:
        if isinstance(item, Recipe):
            given.append((item.name, item))
        else:
            for key, tensor in _tensors_in(item, cache):
                given.append((key if key in names else None, tensor))
    if ports is None:
        by_name = {str(position): item for position, (_, item) in enumerate(given)}
    else:
        by_name = _matched(given, names)
    port_of = {port.name: port for port in ports or ()}

    def made(name: str, item: Recipe | Tensor) -> Tensor:
        if isinstance(item, Tensor):
            return item
        array = item.make(port_of.get(name), model.dims, f"{model.seed}/{name}", f"input {name}")
        return arrays.store(array, cache)

    return {name: made(name, item) for name, item in by_name.items()}


def _matched(
    given: list[tuple[str | None, Recipe | Tensor]], names: list[str]
) -> dict[str, Recipe | Tensor]:
    named = {}
    for name, item in given:
        if name is None:
            continue
        if name not in names:
            raise InputError(f'there is no input "{name}". {did_you_mean(name, names)}')
        if name in named:
            raise InputError(f'the input "{name}" is given twice. Remove one.')
        named[name] = item
    if len(given) > len(names):
        raise InputError(f"{len(given)} inputs are given, and it takes {len(names)}. Remove some.")
    unnamed = (item for name, item in given if name is None)
    default = Recipe.model_validate({})
    return {name: named.get(name) or next(unnamed, default) for name in names}


def _tensors_in(file: Location, cache: Cache) -> list[tuple[str, Tensor]]:
    from tank.formats import arrays

    found = arrays.read_arrays(cache.blob(file.fetch(cache)), file.filename)
    return [(key, arrays.store(array, cache)) for key, array in found.items()]


SOURCE = ModelsSource()
