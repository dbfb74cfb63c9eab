package config

import (
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fusebox/fusebox/cmd/internal/history"
)

// fill gives each setting whose key looks like a path's a relative one, and returns them all.
func fill(v reflect.Value, key string) (paths map[*string]string) {
	paths = map[*string]string{}
	switch v.Kind() {
	case reflect.String:
		if regexp.MustCompile(`(?i)(file|dir)$`).MatchString(key) {
			v.SetString("relative")
			paths[v.Addr().Interface().(*string)] = key
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return fill(v.Elem(), key)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		return fill(v.Index(0), key)
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		paths = fill(item, key)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("name"), item)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if tag := field.Tag.Get("yaml"); tag != "" && tag != "-" {
				maps.Copy(paths, fill(value, key+"."+tag))
			}
		}
	default:
	}
	return paths
}

// This catches a new setting that names a file and has not been added to Settings.paths.
func TestEveryPathIsRelativeToTheSettingsFile(t *testing.T) {
	var s Settings
	paths := fill(reflect.ValueOf(&s).Elem(), "")
	require.Len(t, s.paths(), len(paths))
	s.resolvePaths("folder")
	for path, key := range paths {
		assert.Equal(t, filepath.Join("folder", "relative"), *path, key)
	}

	absolute := t.TempDir()
	s = Settings{History: history.Config{Dir: absolute}}
	s.resolvePaths("folder")
	assert.Equal(t, Settings{History: history.Config{Dir: absolute}}, s)
}
