// Command gen writes shape's table of markers from the API sources in the module cache.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// sources are the packages to read: patterns of directories, by module.
var sources = map[string][]string{
	"k8s.io/api":          {"*/v[0-9]"},
	"k8s.io/apimachinery": {"pkg/apis/meta/v1"},

	"k8s.io/apiextensions-apiserver": {"pkg/apis/apiextensions/v1"},
	"k8s.io/kube-aggregator":         {"pkg/apis/apiregistration/v1"},
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: gen FILE")
	}
	table, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[1], []byte(table), 0o644); err != nil {
		log.Fatal(err)
	}
}

func generate() (string, error) {
	packages := map[string]*apiPackage{}
	for module, patterns := range sources {
		out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", module).Output()
		if err != nil {
			return "", fmt.Errorf("locating %s: %w", module, err)
		}
		root := strings.TrimSpace(string(out))
		for _, pattern := range patterns {
			dirs, err := filepath.Glob(filepath.Join(root, pattern))
			if err != nil || len(dirs) == 0 {
				return "", fmt.Errorf("%s has no %s: run go mod download", module, pattern)
			}
			for _, dir := range dirs {
				pkg, err := readPackage(dir)
				if err != nil {
					return "", err
				}
				name := strings.TrimPrefix(module, "k8s.io/") + filepath.ToSlash(dir[len(root):])
				packages[name] = pkg
			}
		}
	}
	var lines []string
	for name, pkg := range packages {
		pkg.core = packages["api/core/v1"]
		lines = append(lines, pkg.lines(name)...)
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n") + "\n", nil
}

// apiPackage is what matters of one package's declarations.
type apiPackage struct {
	types []*ast.TypeSpec
	// constants maps each constant to its value, and values each type to its constants' values.
	constants map[string]ast.Expr
	values    map[string][]ast.Expr
	core      *apiPackage
}

func readPackage(dir string) (*apiPackage, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	pkg := &apiPackage{constants: map[string]ast.Expr{}, values: map[string][]ast.Expr{}}
	for _, file := range files {
		name := file.Name()
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "generated") {
			continue
		}
		parsed, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, decl := range parsed.Decls {
			if decl, ok := decl.(*ast.GenDecl); ok {
				pkg.add(decl)
			}
		}
	}
	return pkg, nil
}

func (p *apiPackage) add(decl *ast.GenDecl) {
	for _, spec := range decl.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			if spec.Doc == nil {
				spec.Doc = decl.Doc
			}
			p.types = append(p.types, spec)
		case *ast.ValueSpec:
			if decl.Tok == token.CONST && len(spec.Values) == 1 {
				p.addConstant(spec.Names[0].Name, spec.Type, spec.Values[0])
			}
		}
	}
}

func (p *apiPackage) addConstant(name string, typ, value ast.Expr) {
	if conversion, ok := value.(*ast.CallExpr); ok && len(conversion.Args) == 1 {
		typ = conversion.Fun
	}
	p.constants[name] = value
	if typ, ok := typ.(*ast.Ident); ok {
		p.values[typ.Name] = append(p.values[typ.Name], value)
	}
}

// text evaluates a string constant. One from another package is taken to be core's.
func (p *apiPackage) text(constant ast.Expr) string {
	switch e := constant.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil {
			return text
		}
	case *ast.CallExpr:
		return p.text(e.Args[0])
	case *ast.Ident:
		return p.text(p.constants[e.Name])
	case *ast.SelectorExpr:
		return p.core.text(e.Sel)
	}
	panic(fmt.Sprintf("cannot evaluate the constant %#v", constant))
}

func (p *apiPackage) lines(pkgName string) (lines []string) {
	add := func(name string, columns []string) {
		if len(columns) > 0 {
			lines = append(lines, pkgName+"."+name+"\t"+strings.Join(columns, "\t"))
		}
	}
	for _, spec := range p.types {
		typeName := spec.Name.Name
		add(typeName, p.columns(spec.Doc, typeName, false))
		structure, ok := spec.Type.(*ast.StructType)
		if !ok {
			continue
		}
		for _, field := range structure.Fields.List {
			if field.Tag != nil {
				add(typeName+"."+fieldName(field), p.columns(field.Doc, "", strings.Contains(field.Tag.Value, "omitempty")))
			}
		}
	}
	return lines
}

func fieldName(field *ast.Field) string {
	if len(field.Names) > 0 {
		return field.Names[0].Name
	}
	if imported, ok := field.Type.(*ast.SelectorExpr); ok {
		return imported.Sel.Name
	}
	return fmt.Sprint(field.Type)
}

// columns returns the markers in a comment, less those that the JSON tag implies.
func (p *apiPackage) columns(doc *ast.CommentGroup, typeName string, omitEmpty bool) (columns []string) {
	for line := range strings.Lines(doc.Text()) {
		switch marker, value, _ := strings.Cut(strings.TrimSpace(line), "="); marker {
		case "+listType", "+mapType", "+structType":
			columns = append(columns, "topology="+value)
		case "+listMapKey":
			columns = append(columns, "key="+value)
		case "+required":
			if omitEmpty {
				columns = append(columns, "required")
			}
		case "+optional":
			if !omitEmpty {
				columns = append(columns, "optional")
			}
		case "+default":
			if name, ok := strings.CutPrefix(value, "ref("); ok {
				value = strconv.Quote(p.text(p.constants[strings.TrimSuffix(name, ")")]))
			}
			columns = append(columns, "default="+value)
		case "+enum", "+k8s:enum":
			var values []string
			for _, constant := range p.values[typeName] {
				values = append(values, p.text(constant))
			}
			slices.Sort(values)
			for _, value := range values {
				if !slices.Contains(columns, "enum="+value) {
					columns = append(columns, "enum="+value)
				}
			}
		}
	}
	return columns
}
